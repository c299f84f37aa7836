// Waits for a run without polling: Redis announces when it has settled, and only then is it read.
import { z } from "zod";
import { isUnavailable } from "../errors.js";
import { followSettling } from "../operations/runs/channels.js";
import { update } from "../operations/runs/update.js";
import { look } from "../operations/runs/view.js";
import type { RunContext } from "../run/context.js";
import type { Run } from "../run/run.js";
import { readHead } from "../store/record/read.js";
import type { RunStore } from "../store/run-store.js";
import { optionsOf, parse } from "../util/options.js";
import { LONGEST_TIMER_MS } from "../util/timing.js";

export interface WaitOptions {
  /** Stops the waiting, not the run. */
  signal?: AbortSignal | undefined;
}

export const waiting = { signal: z.instanceof(AbortSignal).optional() };
const waitOptions = optionsOf(waiting);

export function signalOf(options: WaitOptions = {}): AbortSignal | undefined {
  return parse(waitOptions, options).signal;
}

const RETRY_MS = 1000;
/** How long after a deadline to look, to be sure that it has passed. */
const LATE_MS = 50;

/** Rides out outages of Redis, for as long as the client is open. */
export async function until<Result>(
  store: RunStore,
  runId: string,
  isReady: (run: Run) => boolean,
  see: (ctx: RunContext) => Result,
  signal: AbortSignal | undefined,
): Promise<Result> {
  await store.passTimeUntil?.(runId, isReady, signal);
  let news = 0;
  let wake = (): void => undefined;
  const hear = (): void => {
    news++;
    wake();
  };
  let stopListening: (() => void) | undefined;
  let timer: NodeJS.Timeout | undefined;
  signal?.addEventListener("abort", hear);
  try {
    for (let heard = 0; ;) {
      signal?.throwIfAborted();
      const announced = news > heard;
      heard = news;
      let lookAgainInMs = Infinity;
      try {
        stopListening ??= await followSettling(store, runId, hear);
        // Without news the head will do.
        const head = announced ? undefined : await peek(store, runId);
        const { run, seen } =
          head && !isReady(head)
            ? { run: head }
            : await look(store, runId, (ctx) => ({
                run: ctx.run,
                seen: head || isReady(ctx.run) ? { result: see(ctx) } : undefined,
              }));
        if (seen) return seen.result;
        const left = (run.deadline ?? -Infinity) - run.engine.now;
        if (left >= 0) lookAgainInMs = left + LATE_MS;
      } catch (error) {
        if (store.isClosed || !isUnavailable(error)) throw error;
        lookAgainInMs = RETRY_MS;
      }
      if (news !== heard) continue;
      await new Promise<void>((resolve) => {
        wake = resolve;
        if (lookAgainInMs < LONGEST_TIMER_MS) timer = setTimeout(resolve, lookAgainInMs);
      });
      clearTimeout(timer);
    }
  } finally {
    signal?.removeEventListener("abort", hear);
    stopListening?.();
  }
}

async function peek(store: RunStore, runId: string): Promise<Run> {
  await store.checkFormat();
  const run = await readHead(store, runId);
  // A change lets a timeout pass that no worker is there to see, and says so if there is no such run.
  return run?.deadline === null ? run : (await update(store, runId, (ctx) => ctx)).run;
}
