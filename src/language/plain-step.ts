import type { Approval, Step } from "./model.js";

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
