// A list of 10,000 items, beside 10,000 separate runs of the same workflow: one of ten steps, and one of a single step.
import assert from "node:assert/strict";
import { compare, printRatio, secondsFor } from "./compare.js";
import { staged } from "./stage.js";
import { STEPS } from "./workloads.js";

const ITEMS = 10_000;

export async function list(settings) {
  const measure = (run) =>
    staged(settings, async (stage) => {
      await stage.worker();
      await run(stage, ITEMS / 10);
      return { seconds: await secondsFor(() => run(stage, ITEMS)) };
    });
  const asList =
    (steps) =>
    async ({ client }, count) => {
      const { result } = await (await client.invoke(`list-${steps}`, { items: Array(count).fill(0) })).result();
      assert.equal(result.all.result.completed, count);
    };
  for (const steps of [STEPS, 1]) {
    const medians = await compare(settings, {
      [`separate runs of ${steps}`]: measure((stage, count) => stage.run(`item-${steps}`, count)),
      [`list of ${steps}`]: measure(asList(steps)),
    });
    printRatio(medians, "seconds", `list of ${steps}`, `separate runs of ${steps}`);
  }
}
