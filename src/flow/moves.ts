// One function moves at a time, so that a `Promise.race` which is called meanwhile is known to be its own.
import { nextTick } from "node:process";

export type OnRace = (entrants: unknown[], kind: "race" | "any") => void;

const waiting: (() => void)[] = [];
let onRace: OnRace | undefined;
let isBusy = false;

function observed(kind: "race" | "any"): PromiseConstructor["race" | "any"] {
  return new Proxy(Promise[kind], {
    apply(combine, self, [given]: [Iterable<unknown>]): unknown {
      const entrants = [...given];
      const result: unknown = Reflect.apply(combine, self, [entrants]);
      onRace?.(entrants, kind);
      return result;
    },
  });
}

const OBSERVED = { race: observed("race"), any: observed("any") };

/** Resolves when all that `begin` has led to is done. */
export async function moveAlone(begin: () => void, observer: OnRace, end: () => void): Promise<void> {
  if (isBusy) await new Promise<void>((resolve) => waiting.push(resolve));
  isBusy = true;
  onRace = observer;
  const own = { race: Reflect.get(Promise, "race"), any: Reflect.get(Promise, "any") };
  // The promise of an async helper tells nobody that it is raced, so there is no other way to learn of that.
  Object.assign(Promise, OBSERVED);
  try {
    begin();
    // Node runs a tick that a promise callback has asked for only when no such callback is left, and before any I/O.
    await Promise.resolve();
    await new Promise((resolve) => nextTick(resolve));
    end();
  } finally {
    Object.assign(Promise, own);
    onRace = undefined;
    isBusy = waiting.length > 0;
    waiting.shift()?.();
  }
}
