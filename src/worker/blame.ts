/**
 * Hears of an error that users' code has left uncaught.
 * @param isSure False if the error may have come of another step, through something that they share.
 * @param isHandled For a rejection: whether something has handled it since.
 */
export type Blame = (error: unknown, isSure: boolean, isHandled?: () => boolean) => void;

export type WithBlame = <Result>(blame: Blame, execute: () => Result) => Result;
