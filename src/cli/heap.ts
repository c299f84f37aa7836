// A worker's live heap is small, and V8 would let garbage grow to several times that, whatever the container's limit.
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** Both halves of the young generation. */
const MOST_YOUNG_BYTES = 8 * 2 ** 20;
const CHECK_EVERY_MS = 20;

let allowedBytes = 0;

/** Unless Node has been given a flag for that. It has to come before the worker's code is loaded. */
export function keepHeapSmall(): void {
  if (/heap.growing|semi.space/.test([...process.execArgv, process.env.NODE_OPTIONS].join())) return;
  setFlagsFromString("--heap-growing-percent=30");
  // The young generation's limit can be set only before V8 starts, so its growth is switched off at that size instead.
  const limitYoung = (): void => {
    const size = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space")?.space_size ?? 0;
    // The size that it reports is a little under a power of two.
    const mayDouble = size * 1.5 < allowedBytes;
    setFlagsFromString(`--semi-space-growth-factor=${mayDouble ? 2 : 1}`);
  };
  limitYoung();
  setInterval(limitYoung, CHECK_EVERY_MS).unref();
}

/** For when the worker has started. Loading blocks the event loop, so the young generation would pass its limit between two checks. */
export function allowYoungGrowth(): void {
  allowedBytes = MOST_YOUNG_BYTES;
}
