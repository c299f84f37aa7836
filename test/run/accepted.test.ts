import { expect, test } from "vitest";
import { Cells } from "../../src/engine/cells.js";
import { CatalogVersion, NO_CATALOG } from "../../src/run/catalog.js";
import { RunContext } from "../../src/run/context.js";
import { createRun } from "../../src/run/invocation.js";
import { start } from "../../src/run/lifecycle.js";
import { compile } from "../engine/harness.js";

test("a stored run that was accepted without a check of its values still starts", () => {
  const workflows = compile({ main: { inputs: { seats: { type: "integer" } }, steps: [] } });
  const catalogVersion = new CatalogVersion("v1", { ...NO_CATALOG.catalog, workflows }, Infinity);
  const outcomeOf = (stored) => {
    const cells = new Cells(new Map(), true);
    const run = stored(createRun("run_1", { workflow: "main", input: { seats: "12" } }, cells, 0));
    start(new RunContext(run, cells, catalogVersion, 0));
    return run.engine.ending.outcome;
  };
  expect([outcomeOf((run) => run), outcomeOf(({ entered, ...run }) => run)]).toEqual(["failed", "completed"]);
});
