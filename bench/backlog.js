// What 100,000 other runs cost: parked for a person, or queued.
import { setTimeout as sleep } from "node:timers/promises";
import { compare, printRatio, secondsFor } from "./compare.js";
import { openStage, staged, until } from "./stage.js";
import { throughputOf, usageOf } from "./steps.js";
import { STEPS } from "./workloads.js";

const BACKLOG = 100_000;
const IDLE_SECONDS = 10;

/** Parking takes long, and the machine's speed drifts. So the stages are filled once, and then measured in turn. */
export async function parked(settings) {
  const stages = new Map();
  const withWorker = (stage, measure) => async () => {
    const worker = await stage.worker();
    return measure(stage, worker).finally(worker.stop);
  };
  const each = (measure) =>
    Object.fromEntries([...stages].map(([count, stage]) => [`${count} parked`, withWorker(stage, measure)]));
  try {
    for (const count of [0, BACKLOG / 10, BACKLOG]) {
      stages.set(count, await openStage(settings));
      if (count > 0) console.log(`${count} parked: ${await park(stages.get(count), count)} bytes each`);
    }
    await compare({ repeats: 1 }, each(idle));
    const busy = (stage, worker) => throughputOf(stage, worker, (runs) => stage.run("job", runs));
    printRatio(await compare(settings, each(busy)), "steps/s", `${BACKLOG} parked`, "0 parked");
  } finally {
    await Promise.all([...stages.values()].map((stage) => stage.close()));
  }
}

/** Resolves with the bytes that each run takes. */
async function park(stage, count) {
  const worker = await stage.worker();
  const before = await stage.info("used_memory");
  await stage.enqueue("gated", count);
  // Not by their status: a job that is still active would be recovered while the next worker should be idle.
  await until(async () => (await stage.redis.zcard("invoq:{bench}:q:runs:waiting-children")) === count);
  await worker.stop();
  return Math.round(((await stage.info("used_memory")) - before) / count);
}

export async function idle(stage, worker) {
  const usage = async () => ({
    ...(await usageOf(stage, worker)),
    commands: await stage.info("total_commands_processed"),
  });
  const before = await usage();
  await sleep(IDLE_SECONDS * 1000);
  const after = await usage();
  const perSecond = (figure) => (after[figure] - before[figure]) / IDLE_SECONDS;
  return {
    "idle commands/s": perSecond("commands"),
    "worker ms/s": perSecond("cpuUs") / 1000,
    "Redis ms/s": perSecond("serverUs") / 1000,
    "worker MB": after.rssMb,
  };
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
