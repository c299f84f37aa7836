// What a step costs in a long run, and after a large output that it does not read.
import { Queue } from "bullmq";
import { compare, printRatio, secondsFor } from "./compare.js";
import { staged, until } from "./stage.js";
import { stepsIn } from "./workloads.js";

const RUNS = 100;

/** The runs are held back after their first step, so that only those after it are measured. */
async function costOfWave(stage, workflow) {
  const steps = new Queue("steps", { connection: stage.redis, prefix: "invoq:{bench}:q", skipMetasUpdate: true });
  const traffic = () => stage.info("total_net_input_bytes", "total_net_output_bytes");
  const goal = (await stage.countRuns("completed")) + RUNS;
  await steps.pause();
  await stage.enqueue(workflow, RUNS);
  await until(async () => (await steps.count()) === RUNS);

  const before = await traffic();
  const seconds = await secondsFor(async () => {
    await steps.resume();
    await until(async () => (await stage.countRuns("completed")) === goal);
  });
  return { seconds, bytes: (await traffic()) - before };
}

export async function growth(settings) {
  const cost = (workflow, waves) =>
    staged(settings, async (stage) => {
      await stage.worker({ queues: ["default", "loading"] });
      await stage.run("job", 2000);
      const costs = [];
      while (costs.length < waves) costs.push(await costOfWave(stage, workflow));
      const steps = waves * RUNS * (stepsIn(workflow).length - 1);
      const perStep = (figure) => costs.reduce((sum, cost) => sum + cost[figure], 0) / steps;
      return { "µs/step": 1e6 * perStep("seconds"), "bytes/step": perStep("bytes") };
    });

  const cases = {
    "10 steps": cost("short", 5),
    "1,000 steps": cost("long", 1),
    "after 1 MB": cost("heavy", 5),
    "code, 10 steps": cost("short-code", 5),
    "code, 1,000 steps": cost("long-code", 1),
  };
  const medians = await compare(settings, cases);
  for (const name of ["1,000 steps", "after 1 MB"]) {
    for (const figure of ["µs/step", "bytes/step"]) printRatio(medians, figure, name, "10 steps");
  }
  for (const figure of ["µs/step", "bytes/step"]) printRatio(medians, figure, "code, 1,000 steps", "code, 10 steps");
}
