import { expect, test } from "vitest";
import { Cells } from "../../src/engine/cells.js";
import { Edition, NO_EDITION } from "../../src/run/catalog.js";
import { Host } from "../../src/run/context.js";
import { createRun, start } from "../../src/run/lifecycle.js";
import { compile } from "../engine/harness.js";

test("a stored run that was accepted without a check of its values still starts", () => {
  const workflows = compile({ main: { inputs: { seats: { type: "integer" } }, steps: [] } });
  const edition = new Edition("v1", { ...NO_EDITION.catalog, workflows });
  const outcomeOf = (stored) => {
    const cells = new Cells(new Map(), true);
    const run = stored(createRun("run_1", { workflow: "main", input: { seats: "12" } }, cells, 0));
    start(new Host(run, cells, edition, 0));
    return run.engine.ending.outcome;
  };
  expect([outcomeOf((run) => run), outcomeOf(({ entered, ...run }) => run)]).toEqual(["failed", "completed"]);
});
