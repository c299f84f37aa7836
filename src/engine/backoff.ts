// Whether a step that has failed is tried again, and when.
import type { Retry } from "../language/model.js";
import { digest } from "../util/digest.js";
import type { At } from "./machine.js";

/** Notes the failure, and says whether another attempt may follow. @param retryAfterMs The least pause that was asked for. */
export function mayRetry({ machine, pass }: At, { max, pacing }: Retry, retryAfterMs = 0): boolean {
  if (retryAfterMs > 0) pass.retryAt = machine.after(retryAfterMs);
  if (pacing?.forMs) pass.retryUntil ??= machine.after(pacing.forMs);
  return pass.attempt <= max && Math.max(machine.state.now, pass.retryAt ?? 0) < (pass.retryUntil ?? Infinity);
}

export function backoffOf({ machine, pass }: At, { backoff, pacing }: Retry): number {
  const { now, runId } = machine.state;
  const factor = { none: pacing ? 1 : 0, linear: pass.attempt, exponential: 2 ** Math.min(pass.attempt - 1, 32) }[
    backoff
  ];
  const whole = Math.min(factor * (pacing?.initialMs ?? 1000), pacing?.maxDelayMs ?? Infinity);
  // The engine has no randomness, and runs need only differ from each other.
  const chance = pacing?.jitter ? parseInt(digest([runId, pass.trail, pass.attempt]).slice(0, 8), 16) / 2 ** 32 : 0;
  const pause = Math.min(Math.round(whole * (1 - chance * (pacing?.jitter ?? 0))), (pass.retryUntil ?? Infinity) - now);
  return Math.max(pause, (pass.retryAt ?? 0) - now, 0);
}
