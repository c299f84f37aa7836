// For the test kit and `invoq dev`: runs the function a second time, from the top and with the system clock set far
// ahead, so that whatever would make a later replay differ shows at once.
import { AsyncLocalStorage } from "node:async_hooks";
import { Cells } from "../engine/cells.js";
import type { History } from "../engine/history.js";
import type { CodeFrame } from "../engine/state.js";
import { upTo } from "../util/arrays.js";
import type { Call, Instance } from "./instance.js";
import { isSame, replay, type Mismatch } from "./replay.js";

/** Changes the year, and every smaller part of a date. */
const SKEW_MS = 400 * 86_400_000 + 3_661_001;
/** From here on, checking each turn would take quadratic time. */
const ALWAYS_UP_TO = 100;

const skewed = new AsyncLocalStorage<Instance>();
let checking = 0;
let restoreClock: (() => void) | undefined;

/** Past the first turns, each time the history has grown by a tenth. */
export function isDueForCheck({ seen, outcomes }: History): boolean {
  const rank = (count: number): number => Math.floor(Math.log(count) / Math.log(1.1));
  return seen < ALWAYS_UP_TO || rank(outcomes) > rank(seen);
}

/** @param calls Those that the first instance is about to record. */
export async function checkTurn(
  second: Instance,
  cells: Cells,
  frame: CodeFrame,
  calls: Call[],
): Promise<Mismatch | null> {
  checking++;
  restoreClock ??= skewClock();
  try {
    const mismatch = await skewed.run(second, () => replay(second, cells, frame));
    if (mismatch) return mismatch;
  } finally {
    if (--checking === 0) {
      restoreClock();
      restoreClock = undefined;
    }
  }
  const offsets = upTo(Math.max(calls.length, second.calls.length));
  const offset = offsets.find((at) => !isSame(second.calls[at], calls[at]));
  return offset === undefined
    ? null
    : { instance: second, index: second.recorded + offset, made: second.calls[offset], recorded: calls[offset] };
}

/** Only for the code of those instances, and further with each outcome. Returns the way to undo that. */
function skewClock(): () => void {
  const real = Date;
  const now = (): number => {
    const instance = skewed.getStore();
    return real.now() + (instance ? SKEW_MS * (instance.seen + 1) : 0);
  };
  globalThis.Date = new Proxy(real, {
    get: (target, key): unknown => (key === "now" ? now : Reflect.get(target, key)),
    construct: (target, args): object => Reflect.construct<unknown[], Date>(target, args.length > 0 ? args : [now()]),
  });
  return () => (globalThis.Date = real);
}
