// The mixed load: its workflows, handlers and agents, and what each kind of run does when nothing goes wrong.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { catalogOf, deferred, delegate, gated, invoke, step, UNDOABLE } from "../support/steps.js";

export const LIMIT = 3;
export const CAPABILITIES = {
  look: { inline: true },
  refuse: {},
  check: {},
  charge: UNDOABLE,
  ship: { ...UNDOABLE, inline: true },
  stamp: { ...UNDOABLE, inline: true },
  pay: UNDOABLE,
  reserve: { ...UNDOABLE, idempotent: true },
};
export const AGENTS = ["courier", "flaky", "stubborn"];
export const FAILING = ["refuse", "flaky", "stubborn", "undo stubborn"];
/** It fails for a run's last item, until an operator has mended that. */
export const MENDABLE = "check";
export const GATED = "pay";
/**
 * What a bad deploy brings: a required input field that open runs and the functions lack, a TypeError in functions that
 * have acted, and an approval for a step that needed none.
 */
export const DEFECTS = ["field", "typo", "flag"];

const input = { tag: "${tag}" };
const act = (capability, members = {}) => step(capability, { input, ...members });
const call = (agent) => delegate(agent, { task: input });
const together = { parallel_group: "together" };
const each = invoke("item", { "x-for-each": { items: "${items}", as: "tag", concurrency: 2 } });
const checked = invoke("checked", { "x-for-each": { items: "${items}", as: "tag", on_error: "continue" } });
const STANDS = { "x-on-fail": undefined };
const items = (name) => [0, 1, 2].map((n) => `${name}/${n}`);

/** `does` is all that the ledger should see of effects and undos. A kind that is neither `steps` nor in `code.js` is a direct call. */
export const KINDS = {
  nested: {
    steps: [act("look"), invoke("middle", { input }), call("courier")],
    ends: "completed",
    does: ["reserve", "charge", "courier"],
  },
  parallel: {
    steps: [act("ship", together), act("reserve", together), invoke("item", { input, ...together }), act("look")],
    ends: "completed",
    does: ["ship", "reserve", "charge"],
  },
  inline: { steps: [act("stamp"), act("look"), act("ship")], ends: "completed", does: ["stamp", "ship"] },
  fanned: { steps: [each], ends: "completed", does: items("charge") },
  limited: {
    steps: [act("charge"), act("ship")],
    members: { "x-concurrency": [{ limit: LIMIT }] },
    ends: "completed",
    does: ["charge", "ship"],
  },
  approved: { steps: [act("charge"), deferred(GATED, { input })], ends: "completed", does: ["charge", GATED] },
  rejected: { steps: [act("charge"), gated(GATED, { input })], ends: "failed", does: ["charge", "undo charge"] },
  delegated: {
    steps: [act("charge"), call("flaky")],
    ends: "failed",
    does: ["charge", "flaky", "undo flaky", "undo charge"],
  },
  compensated: {
    steps: [each, act("ship"), act("refuse")],
    ends: "failed",
    does: [...items("charge"), "ship", "undo ship", ...items("undo charge")],
  },
  retried: {
    steps: [act("ship"), checked],
    isRetried: true,
    ends: "completed",
    does: ["ship", ...items("charge")],
    members: STANDS,
  },
  erased: {
    steps: [act("ship"), checked],
    isRetried: true,
    isErased: true,
    ends: "completed",
    does: ["ship", ...items("charge")],
    members: STANDS,
  },
  coded: { isCode: true, ends: "completed", does: ["reserve", "charge", "ship", GATED] },
  transacted: { isCode: true, ends: "completed", does: ["stamp", "undo stamp", ...items("charge")] },
  thrown: { isCode: true, ends: "failed", does: ["charge", "courier", "undo courier", "undo charge"] },
  courier: { ends: "completed", does: ["courier"] },
  flaky: { ends: "failed", does: ["flaky", "undo flaky"] },
  stubborn: { ends: "failed", does: ["stubborn", "undo stubborn"] },
};

export async function start(client, { kind, tag }) {
  if (KINDS[kind].steps || KINDS[kind].isCode)
    return client.invoke(kind, { tag, items: items(tag) }, { id: tag, tags: { tag } });
  return client.invokeAgent(kind, "Act.", { input: { tag }, id: tag });
}

/** The catalog is checked against the handlers, so a release that requires the field also binds it. */
function withCurrency({ steps, ...workflow }) {
  const bound = (it) => ({ ...it, input_bindings: { ...it.input_bindings, currency: "EUR" } });
  return { ...workflow, steps: steps.map((it) => (["charge", GATED].includes(it.capability) ? bound(it) : it)) };
}

/** Each release has a catalog version of its own. Returns its folder. */
export function writeRelease(root, ledgerUrl, number = 0, defects = []) {
  const dir = join(root, `release-${number}`);
  const inner = { goal: `Release ${number}.`, inputs: ["tag"], "x-on-fail": "rollback" };
  const outer = { ...inner, inputs: { tag: { type: "string" }, items: { type: "array" } } };
  const workflows = {
    item: { ...inner, steps: [act("charge")] },
    checked: { inputs: ["tag"], steps: [act(MENDABLE), act("charge")] },
    middle: { ...inner, steps: [act("reserve"), invoke("item", { input })] },
  };
  for (const [kind, { steps, members }] of Object.entries(KINDS)) {
    if (steps) workflows[kind] = { ...outer, steps, ...members };
  }
  if (defects.includes("field")) for (const name in workflows) workflows[name] = withCurrency(workflows[name]);
  const agents = AGENTS.map((id) => ({
    id,
    status: "available",
    protocol: "http",
    entry_point: `${ledgerUrl}/${id}`,
    rollback_endpoint: `${ledgerUrl}/undo%20${id}`,
    status_endpoint: `${ledgerUrl}/status%20${id}`,
    error_field: "error",
    rollback_retry: { max: 2, backoff: "10ms" },
    headers: { "x-pid": "${env:WORKER_PID}" },
  }));
  for (const folder of ["catalog", "workers"]) mkdirSync(join(dir, folder), { recursive: true });
  writeFileSync(join(dir, "catalog/workflows.yaml"), stringify(catalogOf(workflows), { aliasDuplicateObjects: false }));
  writeFileSync(join(dir, "catalog/registry.yaml"), stringify({ agents }));
  writeFileSync(
    join(dir, "workers/handlers.mjs"),
    `import { StepError } from ${JSON.stringify(new URL("../../dist/handlers.js", import.meta.url))};
import { codeOf } from ${JSON.stringify(new URL("code.js", import.meta.url))};
import { handlersOf } from ${JSON.stringify(new URL("handlers.js", import.meta.url))};
const defects = ${JSON.stringify(defects)};
export default [
  ...handlersOf(${JSON.stringify(ledgerUrl)}, ${JSON.stringify(CAPABILITIES)}, StepError, defects),
  ...codeOf(defects),
];`,
  );
  return dir;
}
