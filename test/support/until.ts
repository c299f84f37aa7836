import { setTimeout as sleep } from "node:timers/promises";

/** Resolves with the first truthy value of `condition`. */
export async function until(condition, what = String(condition), limitMs = 25_000) {
  const deadline = Date.now() + limitMs;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`);
    await sleep(10);
  }
}
