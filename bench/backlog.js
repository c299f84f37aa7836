// What 100,000 other runs cost: parked for a person, or queued.
import { setTimeout as sleep } from "node:timers/promises";
import { compare, printRatio, secondsFor } from "./compare.js";
import { staged, until } from "./stage.js";
import { throughputOf } from "./steps.js";
import { STEPS } from "./workloads.js";

const BACKLOG = 100_000;
const IDLE_SECONDS = 5;

export async function parked(settings) {
  const beside = (count) =>
    staged(settings, async (stage) => {
      const parker = await stage.worker();
      const before = await stage.info("used_memory");
      await stage.enqueue("gated", count);
      await until(async () => (await stage.countRuns("waiting")) === count);
      const bytes = count && ((await stage.info("used_memory")) - before) / count;
      await parker.stop();

      const worker = await stage.worker();
      const commands = await stage.info("total_commands_processed");
      await sleep(IDLE_SECONDS * 1000);
      const idle = {
        "idle commands/s": ((await stage.info("total_commands_processed")) - commands) / IDLE_SECONDS,
        "idle worker MB": (await worker.status()).rssMb,
      };
      const throughput = await throughputOf(stage, worker, (runs) => stage.run("job", runs));
      return { "Redis bytes/run": bytes, ...idle, "steps/s": throughput["steps/s"] };
    });
  const medians = await compare(settings, {
    none: beside(0),
    "10,000": beside(BACKLOG / 10),
    "100,000": beside(BACKLOG),
  });
  printRatio(medians, "steps/s", "100,000", "none");
}

/** Counts the steps of runs that end, so work on runs that are only begun is a loss. */
export async function queued(settings) {
  const [warmUp, measured] = [1000, 4000];
  const before = (count) =>
    staged(settings, async (stage) => {
      await stage.enqueue("job", warmUp + measured + count);
      await stage.worker();
      const ended = (runs) => until(async () => (await stage.countRuns("completed")) >= runs);
      await ended(warmUp);
      return { "steps/s": (measured * STEPS) / (await secondsFor(() => ended(warmUp + measured))) };
    });
  const medians = await compare(settings, { "no more": before(0), "100,000 more": before(BACKLOG) });
  printRatio(medians, "steps/s", "100,000 more", "no more");
}
