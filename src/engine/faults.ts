export interface Fault {
  code: string;
  message: string;
  /** A word for programs, such as `rejected` or `timeout`. */
  reason?: string;
  /** The failure of the nested run behind this one. */
  cause?: Failure;
}

export interface Failure extends Fault {
  workflow: string;
  step: number | null;
  storeAs: string | null;
}

export const TOO_SLOW = "it did not finish before its timeout";
