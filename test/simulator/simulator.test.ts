import { expect, test } from "vitest";
import { explain, simulate } from "./simulate.js";

test.each([1, 2])("seed %i keeps every promise", async (seed) => {
  const ledger = await simulate(seed, 100);
  expect(ledger.violations.length > 0 ? explain(seed, ledger) : "").toBe("");
  expect(Math.min(...Object.values(ledger.counts))).toBeGreaterThan(0);
});

test("one seed gives one history", async () => {
  const historyOf = async (seed) => (await simulate(seed, 25)).history;
  const [first, other, again] = [await historyOf(3), await historyOf(4), await historyOf(3)];
  expect(again).toEqual(first);
  expect(other).not.toEqual(first);
});
