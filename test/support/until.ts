import { setTimeout as sleep } from "node:timers/promises";

/** Resolves with the first truthy value of `condition`. */
export async function until(condition, what = String(condition), limitMs = 60_000) {
  const deadline = Date.now() + limitMs;
  for (let pause = 5; ; pause = Math.min(pause + 5, 50)) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`);
    await sleep(pause);
  }
}

export const passes = (time) => until(() => Date.now() > time);
