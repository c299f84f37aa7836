import { expect, test } from "vitest";
import { RecentLines } from "../src/util/recent-lines.js";

test("the latest lines are kept, in order, up to about the limit", () => {
  const lines = Array.from({ length: 20_000 }, (_, n) => `é ${n}`.padEnd(99, "."));
  const recent = new RecentLines(1_000_000);
  for (const line of lines) recent.add(line);
  const kept = recent.all();
  expect(kept).toEqual(lines.slice(-kept.length));
  expect(Math.round(kept.length / 1000)).toBe(10);
});
