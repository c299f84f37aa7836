// The HTTP API. The token lives in this tab's session storage, and is sent only as a header.
import type { ApprovalDetail } from "../../client/approvals.js";
import type { EffectDocument } from "../../run/documents/effects.js";
import type { Approval, InboxEntry, RunSummary } from "../../run/documents/notices.js";
import type { RunDocument } from "../../run/documents/run.js";
import type { TraceDocument } from "../../run/documents/trace.js";
import type { StepNode } from "../../run/documents/tree.js";
import type { Principal } from "../access.js";
import type { Page } from "../paging.js";

const TOKEN = "invoq token";
const TIMEOUT_MS = 15_000;

export type Query = Record<string, string>;

/** What each route answers with. It is not checked on arrival: the server that sends it also served this script. */
interface Answers {
  "GET me": Principal;
  "GET approvals": Page<Approval>;
  "GET approvals/:id": ApprovalDetail;
  "GET inbox": Page<InboxEntry>;
  "GET rollbacks": Page<EffectDocument>;
  "GET runs": Page<RunSummary>;
  "GET runs/:id": RunDocument;
  "GET runs/:id/trace": { items: TraceDocument[] };
  "GET runs/:id/tree": { items: StepNode[] };
  [vote: `POST approvals/:id/${string}`]: Approval;
  [other: `POST ${string}`]: unknown;
}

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

/** A refusal is thrown, with its `status`. */
export async function request<Route extends keyof Answers>(
  route: Route,
  { id = "", query = {}, body = {} }: { id?: string; query?: Query; body?: object } = {},
): Promise<Answers[Route]> {
  const [method, path = ""] = route.replace(":id", id).split(" ");
  const token = sessionStorage.getItem(TOKEN) ?? "";
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = { method, headers, body: method === "POST" ? JSON.stringify(body) : null };
  let response: Response, answer: Answers[Route] & { error?: { message: string } };
  try {
    response = await fetch(`v1/${path}${queryString(query)}`, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    // oxlint-disable-next-line typescript/no-unsafe-assignment -- See `Answers`.
    answer = await response.json();
  } catch (cause) {
    throw new Error("the server does not answer", { cause });
  }
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.error?.message ?? response.statusText), { status: response.status });
}

/** The `status` is 0 unless the server refused. */
export function failureOf(error: unknown): { message: string; status: number } {
  if (!(error instanceof Error)) return { message: String(error), status: 0 };
  return { message: error.message, status: "status" in error ? Number(error.status) : 0 };
}
