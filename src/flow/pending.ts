import type { JsonObject } from "../util/json.js";
import { scopeOfCall, type Scope } from "./scopes.js";

/** What a call returns. It knows who has looked at it, so that no failure or edit is passed over. */
export class Pending extends Promise<unknown> {
  static override readonly [Symbol.species] = Promise;
  /** What its `then` has returned. An `await` calls that too. */
  readonly listeners: Promise<unknown>[] = [];
  /** The scope of each that waits for its result. A `catch` does so only once it is awaited itself. */
  readonly waiters: Scope[] = [];
  /** With the edits of approvers, once the call has ended. */
  input: JsonObject = {};
  isInputRead = false;

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<Fulfilled, Rejected>(
    ...handlers: Parameters<typeof Promise.prototype.then<Fulfilled, Rejected>>
  ): Promise<Fulfilled | Rejected> {
    const listener = super.then(...handlers);
    this.listeners.push(listener);
    const wait = (): void => void this.waiters.push(scopeOfCall(undefined));
    if (handlers[0]) wait();
    else onAwait(listener, wait);
    return listener;
  }

  withInput(): Promise<{ input: JsonObject; output: unknown }> {
    this.isInputRead = true;
    return this.then((output: unknown) => ({ input: this.input, output }));
  }
}

/** Hears of the first `await` or `then`. `await` never calls a plain promise's `then`, but both read its `constructor`. */
export function onAwait(promise: Promise<unknown>, hear: () => void): void {
  const { constructor } = promise;
  let isListening = true;
  const notice = (): void => {
    if (isListening) hear();
    isListening = false;
  };
  // A `catch` that nothing awaits only silences a rejection.
  const quietCatch = (onRejected?: (error: unknown) => unknown): Promise<unknown> => {
    const wasListening = isListening;
    isListening = false;
    const caught = promise.then(undefined, onRejected);
    isListening = wasListening;
    onAwait(caught, notice);
    return caught;
  };
  void Object.defineProperties(promise, {
    constructor: { configurable: true, get: () => (notice(), constructor) },
    catch: { configurable: true, value: quietCatch },
  });
}

/** For a call that is not made. Nothing has to await it. Without an error, it never settles. */
export function refusal(failure?: { error: unknown }): Promise<never> {
  const promise = failure
    ? Promise.resolve().then((): never => {
        throw failure.error;
      })
    : new Promise<never>(() => undefined);
  promise.catch(() => undefined);
  return Object.assign(promise, { withInput: () => promise });
}
