import type { Approval, Retry, Step } from "./model.js";

/** What a step that no file declares starts from. */
export const PLAIN_STEP: Step = {
  index: 0,
  capability: "",
  domain: null,
  purpose: "",
  storeAs: "",
  bindings: { kind: "reference", reference: { text: "${call}", root: "call", path: [] } },
  reads: [],
  requiredOutputs: [],
  condition: null,
  skipIfFalse: true,
  gates: [],
  failureModes: [],
  timeoutMs: null,
  delayMs: null,
  retry: { max: 0, backoff: "none" },
  risk: "medium",
  mutation: false,
  requiresCheckpoint: false,
  approval: null,
  afterDeferral: "defer",
  handler: false,
  parallelGroup: null,
  workflowId: null,
  forEach: null,
  wait: null,
  quorum: null,
};

/** Any one person, who sees the step's inputs. */
export const PLAIN_APPROVAL: Approval = {
  approver: { kind: "human", role: null, minApprovers: 1, mandateRef: null, unread: {} },
  mode: "in_session",
  shows: null,
  recheck: null,
  expiresMs: null,
  whenUnattended: null,
  forbidSelf: false,
  unless: null,
  skipOnReject: false,
};

type Pacing = Partial<Record<"initial" | "maxDelay" | "for", number | null>> & { jitter?: boolean | number };

/** A retry that says how to pace its attempts, with the defaults of what it leaves out. */
export function pacedRetry(
  max: number | undefined,
  backoff: Retry["backoff"] | null | undefined,
  given: Pacing,
): Retry {
  const { initial, maxDelay: maxDelayMs = null, for: forMs = null, jitter = 0 } = given;
  return {
    max: max ?? (forMs === null ? 0 : Number.MAX_SAFE_INTEGER),
    backoff: backoff ?? "exponential",
    pacing: { initialMs: initial ?? 1000, maxDelayMs, forMs, jitter: jitter === true ? 0.5 : Number(jitter) },
  };
}
