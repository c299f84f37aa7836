// Waits for a run without polling: Redis announces when it has settled, and only then is it read.
import { InvoqError } from "../errors.js";
import type { Host } from "../host/host.js";
import type { Run } from "../host/run.js";
import type { Store } from "../store/store.js";
import { LONGEST_TIMER_MS } from "../timing.js";

export interface WaitOptions {
  /** Stops the waiting, not the run. */
  signal?: AbortSignal | undefined;
}

const RETRY_MS = 1000;

/** Rides out outages of Redis, for as long as the client is open. */
export async function until<Result>(
  store: Store,
  runId: string,
  isReady: (run: Run) => boolean,
  look: (host: Host) => Result,
  { signal }: WaitOptions = {},
): Promise<Result> {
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
        stopListening ??= await store.channels.listen(store.keys.settled(runId), hear);
        // Without news the head will do. This way of reading it also lets a timeout pass that no worker is there to see.
        const whole = announced ? await store.records.read(runId) : undefined;
        const { run, now } = whole ?? (await store.records.change(runId, (host) => host));
        if (isReady(run)) return look(whole ?? (await store.records.read(runId)));
        if (run.deadline !== null && run.deadline >= now) lookAgainInMs = run.deadline - now + 50;
      } catch (error) {
        if (store.connection.isClosed || !(error instanceof InvoqError && error.code === "unavailable")) throw error;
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
