// More workers, and a lost one.
import { setTimeout as sleep } from "node:timers/promises";
import { compare, printRatio, secondsFor } from "./compare.js";
import { staged, until } from "./stage.js";
import { STEPS } from "./workloads.js";

const RUNS_PER_WORKER = 200;
const WARM_UP_RUNS_PER_WORKER = 500;

/** Steps that wait 50 ms, ten at a time on each worker. */
export async function fleet(settings) {
  const of = (size) =>
    staged(settings, async (stage) => {
      await Promise.all(Array.from({ length: size }, () => stage.worker({ concurrency: 10 })));
      const runs = size * RUNS_PER_WORKER;
      await stage.run("job", WARM_UP_RUNS_PER_WORKER * size);
      return { "steps/s": (runs * STEPS) / (await secondsFor(() => stage.run("io", runs))) };
    });
  printRatio(await compare(settings, { "one worker": of(1), four: of(4) }), "steps/s", "four", "one worker");
}

/** From the SIGKILL of a worker until another has started its step. */
export async function takeover(settings) {
  const withLock = (lockDuration) =>
    staged(settings, async (stage) => {
      const isBusy = (worker) => async () => (await worker.status()).started > 0;
      const doomed = await stage.worker({ lockDuration });
      await stage.enqueue("endless", 1);
      await until(isBusy(doomed));
      const heir = await stage.worker({ lockDuration });
      // At any point between two renewals of the lock.
      await sleep(Math.random() * 8000);
      return { seconds: await secondsFor(() => doomed.stop("SIGKILL").then(() => until(isBusy(heir)))) };
    });
  await compare(settings, { default: withLock(undefined), "1s": withLock("1s") });
}
