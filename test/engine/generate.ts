// Valid catalogs that mix every feature of the language, and the choices that a test makes while it plays them.
import fc from "fast-check";
import { invoke, step } from "../support/steps.js";

/** Short and seeded by default. Set `SEED` and `RUNS` in the environment to search further. */
export function search(numRuns) {
  return { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? numRuns), unbiased: true };
}

const weighted = (weights) => Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name));
const oneOf = (weights) => fc.constantFrom(...weighted(weights));
const oneIn = (n) => fc.nat(n - 1).map((drawn) => drawn === n - 1);

const sketches = fc.record({
  kind: oneOf({ read: 5, book: 5, upsert: 2, mail: 2, invoke: 4, delegate: 3, receive: 1, checkpoint: 1, rollback: 1 }),
  agent: oneOf({ courier: 2, ledger: 1, crier: 1, reviewer: 1 }),
  approval: oneOf({ none: 9, wait: 1, defer_to_queue: 4, skip: 1 }),
  recheck: oneOf({ none: 5, reask: 2, stop: 1, replan: 1 }),
  gate: oneOf({ none: 12, condition: 1, skip: 1, stop: 1, rollback: 1, end: 1 }),
  onError: oneOf({ none: 4, loop: 3, loopThenEscalate: 1, escalate: 2, rollback: 1, rollbackThenLoop: 1, pause: 1 }),
  /** Picks the earlier step that it reads, and the one that it loops to. */
  source: fc.nat(7),
  target: fc.nat(7),
  grouped: oneIn(2),
  reads: oneIn(2),
  mandate: oneIn(4),
  expires: oneIn(4),
  retries: oneIn(3),
  timed: oneIn(4),
  pauses: oneIn(6),
  notifies: oneIn(5),
  runsAhead: oneIn(8),
  needsCheckpoint: oneIn(5),
  /** Which of the catalog's themes it takes on. */
  themed: fc.array(fc.boolean(), { minLength: 3, maxLength: 3 }),
});

/** Faults hide where features meet, so each catalog has much more of a few of them than chance would give it. */
const THEMES = [
  { grouped: true },
  { approval: "defer_to_queue" },
  { approval: "defer_to_queue", mandate: true },
  { approval: "defer_to_queue", reads: true, source: 0, needsCheckpoint: true },
  { kind: "invoke" },
  { kind: "mail", onError: "rollback" },
  { kind: "delegate", timed: true, retries: true },
  { kind: "rollback" },
  { reads: true },
  { onError: "loop" },
  { onError: "escalate" },
  { onError: "rollbackThenLoop" },
];

const OWN = ["read", "book", "upsert", "mail"];

function bodyOf({ kind, agent, pauses, notifies }, input, child) {
  const wait = { timeout: "1m", wait: { event_type: "done" } };
  const constraints = notifies ? { on_fail: "notify" } : {};
  if (kind === "invoke") return child ? invoke(child, { input: { given: input } }) : step("read", { input });
  if (kind === "delegate") return step(kind, { input: { agent, task: input, constraints }, ...(pauses && wait) });
  if (kind === "receive") return step(kind, wait);
  if (kind === "checkpoint") return step(kind, { input: { scope: "*" } });
  if (kind === "rollback") return step(kind, { input: { checkpoint_id: "${start.checkpoint_id}" } });
  return step(kind, { input, mutation: kind !== "read" });
}

function approvalOf({ approval, mandate, expires, recheck }, earlier) {
  if (approval === "none") return {};
  const source = earlier.findLast(({ capability }) => capability === "read");
  return {
    requires_approval: true,
    approval: {
      approver: mandate ? { kind: "standing_mandate", mandate_ref: "policy" } : { kind: "human" },
      ...(approval !== "wait" && { when_unattended: approval }),
      ...(expires && { expires: "1h" }),
      ...(source && recheck !== "none" && { recheck: { source: `\${${source.store_as}.value}`, on_change: recheck } }),
    },
  };
}

function gateOf({ gate, grouped }, self, earlier) {
  const before = earlier.findLast(({ capability }) => OWN.includes(capability));
  const after = OWN.includes(self.capability) && ["stop", "rollback", "end"].includes(gate);
  const subject = after ? self : before;
  if (gate === "none" || !subject || (gate === "end" && grouped)) return {};
  const when = `\${${subject.store_as}.value} == 1`;
  return gate === "condition"
    ? { condition: when }
    : { gates: [{ when, action: gate, phase: after ? "after" : "before" }] };
}

function failureModesOf({ onError, target }, steps) {
  const loop = { goto_step: steps.at(-1 - (target % steps.length)).store_as, inject_context: { hint: "${given}" } };
  const mode = {
    loop: { action: "request_more_context", recovery: loop },
    loopThenEscalate: { action: "stop", recovery: { ...loop, on_exhausted: { goto_step: "handler" } } },
    escalate: { action: "escalate", recovery: { goto_step: "handler" } },
    rollback: { action: "rollback" },
    rollbackThenLoop: { action: "rollback", recovery: loop },
    pause: { action: "pause_and_checkpoint", recovery: loop },
  }[onError];
  return mode ? [{ condition: "It failed.", on_error: ["R401", "R402", "R403", "F502"], ...mode }] : [];
}

function stepOf(sketch, earlier, child) {
  const { reads, source, grouped, retries, timed, pauses, runsAhead, needsCheckpoint } = sketch;
  const input = reads ? { from: `\${${earlier[source % earlier.length].store_as}: object}` } : {};
  const self = { ...bodyOf(sketch, input, child), store_as: `s${earlier.length}` };
  return {
    ...(timed && { timeout: "10s" }),
    ...self,
    ...approvalOf(sketch, earlier),
    ...gateOf(sketch, self, earlier),
    ...(grouped ? { parallel_group: "group" } : pauses && { delay: "1s" }),
    ...(retries && { retry: { max: 1, backoff: timed ? "none" : "linear" } }),
    ...(runsAhead && { after_deferral: "run" }),
    requires_checkpoint: needsCheckpoint,
    failure_modes: failureModesOf(sketch, [...earlier, self]),
  };
}

/** The handler reads a step that it can see: one up to the first that escalates. */
function handlerFor(steps, source) {
  const first = steps.findIndex(({ failure_modes = [] }) => JSON.stringify(failure_modes).includes('"handler"'));
  const given = { from: `\${${steps[source % (first + 1)]?.store_as}: object}` };
  return first < 0 ? [] : [invoke("rescue", { store_as: "handler", handler: true, input: { given } })];
}

function workflowOf({ list, source, undoes }, themes, child, fixed = {}) {
  const steps = [step("checkpoint", { store_as: "start", input: { scope: "*" } })];
  for (const sketch of list) {
    const taken = themes.filter((_, index) => sketch.themed[index]);
    steps.push(stepOf(Object.assign({}, sketch, ...taken, fixed), steps, child));
  }
  const inputs = { given: { type: "object" } };
  return { inputs, steps: [...steps, ...handlerFor(steps, source)], ...(undoes && { "x-on-fail": "rollback" }) };
}

const outlines = (maxLength) =>
  fc.record({ list: fc.array(sketches, { minLength: 1, maxLength }), source: fc.nat(7), undoes: oneIn(2) });

export const catalogs = fc
  .tuple(fc.shuffledSubarray(THEMES, { maxLength: 3 }), outlines(6), outlines(3), outlines(2), outlines(2))
  .map(([themes, main, middle, leaf, rescue]) => ({
    main: workflowOf(main, themes, "middle"),
    middle: workflowOf(middle, themes, "leaf"),
    leaf: workflowOf(leaf, themes, null),
    rescue: workflowOf(rescue, themes, null, { onError: "none" }),
  }));

export const attendances = oneOf({ auto: 4, unattended: 2, attended: 1 });
export const draws = fc.array(fc.nat(9999), { maxLength: 200, size: "max" });

/** Makes choices from a list of numbers. Once that runs out it takes the first option, which is the benign one. */
export class Chooser {
  private used = 0;

  constructor(private readonly numbers) {}

  get exhausted() {
    return this.used >= this.numbers.length;
  }

  among(options) {
    return options[(this.numbers[this.used++] ?? 0) % options.length];
  }

  weigh(weights) {
    return this.among(weighted(weights));
  }
}
