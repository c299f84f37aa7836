export type ErrorCode =
  /** An argument, a file or an option is wrong. */
  | "invalid_input"
  /** The catalog, the handlers or the registry did not pass validation. */
  | "invalid_catalog"
  | "not_found"
  /** The request is well formed, but the run's state does not allow it, or its id is taken. */
  | "conflict"
  /** This person may not do it. */
  | "forbidden"
  /** Redis is out of reach, or takes no writes. */
  | "unavailable"
  /** Redis is not set up, or its data not laid out, as this release needs. */
  | "incompatible";

/** A refusal whose message gives the cause and the fix. */
export class InvoqError extends Error {
  override readonly name = "InvoqError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function isUnavailable(error: unknown): boolean {
  return error instanceof InvoqError && error.code === "unavailable";
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  if (error instanceof Error) return error.message || error.name;
  return typeof error === "object" && error !== null && "message" in error ? String(error.message) : String(error);
}

/** Undefined if what it is about does not exist, as when a run has passed its retention. */
export async function unlessGone<Value>(promise: Promise<Value>): Promise<Value | undefined> {
  try {
    return await promise;
  } catch (error) {
    if (error instanceof InvoqError && error.code === "not_found") return undefined;
    throw error;
  }
}

/** The message of a refusal, or null if there is none. */
export async function refusalOf(attempt: Promise<unknown>): Promise<string | null> {
  try {
    await attempt;
    return null;
  } catch (error) {
    if (error instanceof InvoqError && (error.code === "conflict" || error.code === "forbidden")) return error.message;
    throw error;
  }
}
