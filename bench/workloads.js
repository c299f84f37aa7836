// The workflows that are measured. Each step is told its number, and returns it among 100 bytes.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export const STEPS = 10;
export const counters = { started: 0 };

export function work({ n }) {
  counters.started++;
  return { n, text: "x".repeat(83) };
}

export const HANDLERS = [
  { id: "job", run: work },
  { id: "effect", mutation: true, run: work },
  { id: "inline", inline: true, run: work },
  { id: "inline-effect", inline: true, mutation: true, run: work },
  { id: "io", run: (input) => sleep(50, work(input)) },
  { id: "endless", run: (input) => (work(input), new Promise(() => {})) },
  { id: "load", queue: "loading", run: ({ bytes }) => ({ text: "x".repeat(bytes) }) },
];

/** The same workflow as code. It does without `defineWorkflow`, so that the baselines do not load invoq. */
function codeOf(id, capability, { count = STEPS, loads = false } = {}) {
  return {
    kind: "workflow",
    id: `${id}-code`,
    async run(_, flow) {
      const result = loads ? { loaded: await flow.step("load", { bytes: 0 }) } : {};
      for (let n = 0; n < count; n++) result[`s${n}`] = await flow.step(capability, { n });
      return result;
    },
  };
}

export const CODE = [
  codeOf("job", "job"),
  codeOf("effect", "effect"),
  codeOf("inline", "inline"),
  codeOf("short", "job", { loads: true }),
  codeOf("long", "job", { loads: true, count: 1000 }),
];

function stepsOf(capability, count = STEPS) {
  return Array.from({ length: count }, (_, n) => {
    return { capability, purpose: "Measure.", store_as: `s${n}`, input_bindings: { n } };
  });
}

const load = (bytes) => ({ capability: "load", purpose: "Load.", store_as: "loaded", input_bindings: { bytes } });

/** A workflow of this many steps, and a list of it. It returns little, since a list's results are one value. */
function listOf(count) {
  const item = `item-${count}`;
  const each = { items: "${items}", as: "item", concurrency: 100 };
  return {
    [item]: { inputs: { item: {} }, steps: stepsOf("job", count), "x-result": { last: `\${s${count - 1}.n}` } },
    [`list-${count}`]: {
      inputs: { items: { type: "array", required: true } },
      steps: [{ capability: "invoke", purpose: "Measure.", store_as: "all", workflow_id: item, "x-for-each": each }],
    },
  };
}

export const WORKFLOWS = Object.fromEntries(
  Object.entries({
    job: stepsOf("job"),
    effect: stepsOf("effect"),
    inline: stepsOf("inline"),
    "inline-effect": stepsOf("inline-effect"),
    io: stepsOf("io"),
    endless: stepsOf("endless", 1),
    gated: [{ ...stepsOf("job")[0], requires_approval: true }],
    ...listOf(1),
    ...listOf(STEPS),
    short: [load(0), ...stepsOf("job")],
    long: [load(0), ...stepsOf("job", 1000)],
    heavy: [load(2 ** 20), ...stepsOf("job")],
  }).map(([name, body]) => [
    name,
    { goal: "Measure.", risk: "low", spec_version: "1.1", ...(Array.isArray(body) ? { steps: body } : body) },
  ]),
);

export function stepsIn(workflow) {
  return WORKFLOWS[workflow.replace("-code", "")].steps;
}

export function checkResult({ workflow, status, result }) {
  const numbers = stepsIn(workflow).map(({ input_bindings }) => input_bindings.n);
  const [found, expected] =
    "last" in result ? [result.last, numbers.at(-1)] : [Object.values(result).map(({ n }) => n), numbers];
  assert.deepEqual([status, found], ["completed", expected]);
}
