import type { Thrown } from "../util/thrown.js";

export interface Fault {
  code: string;
  message: string;
  /** A word for programs, such as `rejected` or `timeout`. */
  reason?: string;
  /** The failure of the nested run behind this one. */
  cause?: Failure;
  thrown?: Thrown;
  /** A rejection's message with its approvers, for people only. */
  named?: string;
}

export type { Thrown };

export interface Failure extends Fault {
  workflow: string;
  step: number | null;
  storeAs: string | null;
  /** What a call goes by in a route, in place of its name. */
  key?: string;
  /** The trail of the transaction whose error the function has ended with. */
  transaction?: string | undefined;
}

export const TOO_SLOW = "it did not finish before its timeout";

export function hasFailedUndo({ code, cause }: Fault): boolean {
  return code === "F503" || (cause !== undefined && hasFailedUndo(cause));
}

/** That of a nested run is passed up. */
export function reasonOf({ reason, cause }: Fault): string | null {
  return reason ?? (cause ? reasonOf(cause) : null);
}
