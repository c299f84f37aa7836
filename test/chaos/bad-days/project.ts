// The bad days' workflows. Each has one step or one list, in YAML and as code, and all that it does goes to the ledger.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { catalogOf, invoke, step, UNDOABLE } from "../../support/steps.js";

/** No capability gets every slot, so it takes several to fill a worker. */
export const EFFECTS = ["pay", "ship", "book", "mail", "print"];
export const CAPABILITIES = {
  ...Object.fromEntries([...EFFECTS, "hang"].map((name) => [name, UNDOABLE])),
  transfer: UNDOABLE,
  block: {},
  slip: {},
};

export function writeProject(dir, ledgerUrl, { timeout = "5s" }) {
  const only = (capability, members = {}) => ({
    inputs: ["tag"],
    "x-on-fail": "rollback",
    steps: [step(capability, { input: { tag: "${tag}" }, ...members })],
  });
  const workflows = {
    ...Object.fromEntries(Object.keys(CAPABILITIES).map((name) => [name, only(name)])),
    lone: only("pay"),
    timed: only("pay", { timeout }),
    retried: only("pay", { retry: { max: 10, backoff: "exponential" } }),
  };
  const steps = Object.entries(workflows).map(([name, { steps }]) => [name, steps[0]]);
  const each = { items: [0, 1, 2].map((n) => `\${tag}/${n}`), as: "tag", on_error: "continue" };
  workflows.list = { inputs: ["tag"], steps: [invoke("pay", { store_as: "checked", "x-for-each": each })] };
  // Unlike its twin in code, it has nothing that handles the failure.
  workflows.dunning = only("pay");
  for (const folder of ["catalog", "workers"]) mkdirSync(join(dir, folder));
  writeFileSync(join(dir, "catalog/workflows.yaml"), stringify(catalogOf(workflows), { aliasDuplicateObjects: false }));
  writeFileSync(
    join(dir, "workers/handlers.mjs"),
    `import { StepError } from ${JSON.stringify(new URL("../../../dist/handlers.js", import.meta.url))};
import { codeOf, dunning, handlersOf, list } from ${JSON.stringify(new URL("handlers.js", import.meta.url))};
export default [
  ...handlersOf(${JSON.stringify(ledgerUrl)}, ${JSON.stringify(CAPABILITIES)}, StepError),
  ...${JSON.stringify(steps)}.map(codeOf),
  list,
  dunning,
];`,
  );
}
