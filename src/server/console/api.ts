// The HTTP API. The token lives in this tab's session storage, and is sent only as a header.
import type { Refusals } from "../../client/approvals.js";
import type { BulkResult } from "../../client/bulk.js";
import type { Overview } from "../../client/overview.js";
import type { WorkflowDocument } from "../../client/workflows.js";
import type { ApprovalDetail } from "../../run/documents/approval.js";
import type { EffectDocument } from "../../run/documents/effects.js";
import type { Approval, InboxEntry, RunSummary } from "../../run/documents/notices.js";
import type { RunDocument } from "../../run/documents/run.js";
import type { StepDocument } from "../../run/documents/steps.js";
import type { Principal } from "../access.js";
import type { Page } from "../paging.js";

const TOKEN = "invoq token";
const TIMEOUT_MS = 15_000;

export type Query = Record<string, string>;
export type Request = ApprovalDetail & { refusals: Refusals };
export type RunVerb = "cancel" | "retry" | "resume" | "rollback";

/** What each route answers with. It is not checked on arrival: the server that sends it also served this script. */
type Answers = Record<`POST runs/${RunVerb}` | "POST rollbacks/retry", BulkResult> &
  Record<`GET ${"approvals" | "runs"}/count`, { count: number }> &
  Record<`POST approvals/:id/${"approve" | "reject"}`, Approval> &
  Record<`POST rollbacks/:id/${"retry" | "resolve"}`, EffectDocument> &
  Record<`POST workflows/:id/${"pause" | "resume"}`, object> &
  Record<`POST runs/:id/${RunVerb}`, { run_id: string }> & {
    "GET me": Principal;
    "GET overview": Overview;
    "GET workflows": { items: WorkflowDocument[] };
    "GET approvals": Page<Approval>;
    "GET approvals/:id": Request;
    "GET inbox": Page<InboxEntry>;
    "POST inbox/:id/ack": InboxEntry;
    "GET rollbacks": Page<EffectDocument>;
    "GET runs": Page<RunSummary>;
    "GET runs/:id": RunDocument;
    "GET runs/:id/steps": { items: StepDocument[] };
    "GET runs/:id/refusals": Record<RunVerb, string | null>;
  };

export const session = {
  isOpen: () => sessionStorage.getItem(TOKEN) !== null,
  // Encoded, since a header cannot hold whatever may have been pasted.
  open: (token: string) => sessionStorage.setItem(TOKEN, encodeURIComponent(token.trim())),
  close: () => sessionStorage.removeItem(TOKEN),
};

/** Without the members that are empty. */
export function queryString(query: Query): string {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return text && `?${text}`;
}

export function send(path: string, options: RequestInit): Promise<Response> {
  const headers = {
    Authorization: `Bearer ${sessionStorage.getItem(TOKEN) ?? ""}`,
    "Content-Type": "application/json",
  };
  return fetch(`v1/${path}`, { headers, ...options });
}

/** The `status` is 0 if no answer came. */
export class Failure extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  /** The request has had no effect, and may get through later. */
  get isBusy(): boolean {
    return this.status === 429;
  }

  /** After any other, the request is worth sending again. */
  get isRefusal(): boolean {
    return this.status >= 400 && this.status < 500 && !this.isBusy;
  }
}

export function failureOf(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure(0, String(error));
}

export async function request<Route extends keyof Answers>(
  route: Route,
  {
    id = "",
    query = {},
    body = {},
    timeoutMs = TIMEOUT_MS,
  }: { id?: string; query?: Query; body?: object; timeoutMs?: number } = {},
): Promise<Answers[Route]> {
  const [method, path = ""] = route.replace(":id", encodeURIComponent(id)).split(" ");
  const options = {
    method,
    body: method === "POST" ? JSON.stringify(body) : null,
    signal: AbortSignal.timeout(timeoutMs),
  };
  let response: Response, answer: Answers[Route] & { error?: { message?: string } | null };
  try {
    response = await send(path + queryString(query), options);
    // oxlint-disable-next-line typescript/no-unsafe-assignment -- See `Answers`.
    answer = await response.json();
  } catch {
    throw new Failure(0, "the server does not answer");
  }
  if (response.ok) return answer;
  throw new Failure(response.status, answer.error?.message ?? response.statusText);
}

/** Null for what retention has taken. */
export function unlessGone<Answer>(answer: Promise<Answer>): Promise<Answer | null> {
  return answer.catch((error: unknown) => (failureOf(error).status === 404 ? null : Promise.reject(failureOf(error))));
}

export function sleep(ms: number): Promise<void> {
  return new Promise((wake) => setTimeout(wake, ms));
}
