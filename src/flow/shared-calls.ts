// A queue of the user's own starts each job where the one before has ended, so a call may seem to be made in another
// transaction than the one that asked for it. That shows when the call ends, and code of the other transaction goes on.
import { promiseHooks } from "node:v8";
import type { Finding } from "../run/findings.js";
import { around, currentScope, transactionOf, type Scope } from "./scopes.js";

interface Watched {
  index: number;
  scope: Scope;
}

export class SharedCalls {
  /** By call: the transactions that it may belong to, until one of them throws. */
  private readonly doubts = new Map<number, Scope[]>();

  constructor(private readonly report: (finding: Finding) => void) {}

  /**
   * Watches the move in which the call ends, and returns what ends the watch.
   * @param others The transactions that are open, or have thrown.
   */
  watch({ index, scope }: Watched, others: Iterable<Scope>): ((made: Watched[]) => void) | undefined {
    const label = transactionOf(scope);
    const rivals = [...others].filter((other) => other.made <= index && !around(label).includes(other));
    if (rivals.length === 0) return undefined;
    const [wasOpen, ran] = [label.isOpen, new Set<Scope>()];
    // Code that goes on either awaits again, or settles its promise.
    const note = (): void => void ran.add(transactionOf(currentScope.getStore()));
    const stop = promiseHooks.createHook({ init: note, settled: note });

    return (made) => {
      Reflect.apply(stop, undefined, []);
      const woken = rivals.filter((rival) => ran.has(rival));
      const innermost = woken.filter((one) => !woken.some(({ above }) => around(above).includes(one)));
      const [asker, another] = innermost;
      // A transaction that has ended with the call was waiting for it.
      if (!asker || (wasOpen && !label.isOpen)) return;
      const hasThrownBefore = asker.failure !== undefined && !made.some((call) => call.scope === asker);
      if (!wasOpen && !another && !hasThrownBefore)
        return this.report({ kind: "moved", call: index, within: asker.trail });
      // It may as well have waited for a lock, so neither undoes the call.
      const shared = around(label).find((outer) => innermost.every((one) => around(one).includes(outer)));
      this.report({ kind: "moved", call: index, within: shared?.trail ?? "" });
      this.doubts.set(index, [label, ...innermost]);
    };
  }

  /** After each move: tells of the calls that a transaction which has thrown may have asked for. */
  review(): void {
    for (const [call, scopes] of this.doubts) {
      if (!scopes.flatMap(around).some(({ kind, failure }) => kind === "transaction" && failure)) continue;
      this.doubts.delete(call);
      this.report({ kind: "doubted", call });
    }
  }
}
