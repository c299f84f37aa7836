import type { ContentfulStatusCode } from "hono/utils/http-status";
import { InvoqError, type ErrorCode } from "../errors.js";

/** An error as a caller is told of it. */
export class Refusal extends Error {
  constructor(
    readonly status: ContentfulStatusCode,
    readonly code: ErrorCode | "unauthorized" | "too_large" | "internal",
    message: string,
  ) {
    super(message);
  }
}

const STATUSES = {
  invalid_input: 400,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  invalid_catalog: 503,
  incompatible: 503,
  unavailable: 503,
} as const satisfies Record<ErrorCode, ContentfulStatusCode>;

/** The server's own troubles name hosts and files, and a stranger can meet them, so their causes go only to the log. */
export function refusalOf(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (!(error instanceof InvoqError)) return new Refusal(500, "internal", "the server failed; its log has the cause");
  const status = STATUSES[error.code];
  const message = status === 503 ? "the server cannot use Redis, and its log says why; try again" : error.message;
  return new Refusal(status, error.code, message);
}
