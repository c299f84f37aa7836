// A list of 10,000 items, beside 10,000 separate runs of the same workflow.
import assert from "node:assert/strict";
import { compare, printRatio, secondsFor } from "./compare.js";
import { staged } from "./stage.js";

const ITEMS = 10_000;

export async function list(settings) {
  const measure = (run) =>
    staged(settings, async (stage) => {
      await stage.worker();
      await run(stage, ITEMS / 10);
      return { seconds: await secondsFor(() => run(stage, ITEMS)) };
    });
  const asList = async ({ client }, count) => {
    const { result } = await (await client.invoke("list", { items: Array(count).fill(0) })).result();
    assert.equal(result.all.result.completed, count);
  };
  const medians = await compare(settings, {
    separate: measure((stage, count) => stage.run("item", count)),
    list: measure(asList),
  });
  printRatio(medians, "seconds", "list", "separate");
}
