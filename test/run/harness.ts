// One run, with the store, the workers and the people around it played in memory.
import { Cells, NotLoaded } from "../../src/engine/cells.js";
import { approvals } from "../../src/run/approvals/approvals.js";
import { vote } from "../../src/run/approvals/votes.js";
import { calls } from "../../src/run/calls/calls.js";
import { CatalogVersion } from "../../src/run/catalog.js";
import { RunContext } from "../../src/run/context.js";
import { timeOutTask } from "../../src/run/deadlines.js";
import { messages } from "../../src/run/inbox.js";
import { createRun } from "../../src/run/invocation.js";
import { start } from "../../src/run/lifecycle.js";
import { effects } from "../../src/run/rollback/effects.js";
import { assignmentOf } from "../../src/run/tasks/assignments.js";
import { claim, takeOver } from "../../src/run/tasks/claims.js";
import { report } from "../../src/run/tasks/reports.js";
import { transition } from "../../src/run/transition.js";
import { maxValueBytes } from "../../src/util/values.js";
import { compile } from "../engine/harness.js";

const UNDO = { max: 2, backoffMs: 1000 };

/** Handlers and agents that differ from the usual, which can be undone and are not idempotent. */
const TRAITS = {
  upsert: { idempotent: true },
  mail: { undo: null },
  ledger: { idempotent: true },
  crier: { undo: null },
  reviewer: { readOnly: true },
};
const AGENTS = ["courier", "ledger", "crier", "reviewer"];

const traitsOf = (id) => ({ idempotent: false, undo: UNDO, readOnly: false, ...TRAITS[id] });

export const success = (output = {}) => ({ kind: "success", output });
export const failure = (members = {}) => ({
  kind: "failure",
  reason: "handler_error",
  message: "It broke.",
  retry: true,
  acted: true,
  ...members,
});

function catalogVersionOf(catalog, snapshots) {
  const workflows = compile(catalog);
  const builtIn = ["invoke", "delegate", "receive", ...(snapshots ? [] : ["checkpoint", "rollback"])];
  const used = new Set(["rollback", ...workflows.flatMap(({ steps }) => steps.map(({ capability }) => capability))]);
  const route = (id) => ({ id, queue: "default", idempotent: traitsOf(id).idempotent });
  return new CatalogVersion(
    "v1",
    {
      workflows,
      providers: [...used]
        .filter((id) => !builtIn.includes(id))
        .map((id) => ({ ...route(id), domain: null, agent: null })),
      agents: AGENTS.map(route),
      mandates: [route("policy")],
      approvers: null,
    },
    maxValueBytes(),
  );
}

/** The terms on which a worker takes an assignment, or null for work that may simply be done again. */
function termsOf({ kind, key, input, capability, order, safety }, now) {
  if (kind === "undo" || kind === "mandate") return null;
  const { undo, readOnly } = traitsOf(order?.agent ?? capability);
  const acts = safety.effect && !readOnly;
  if (kind === "handler" && !acts && !safety.requiresApproval) return null;
  return {
    repeatable: safety.idempotent || (readOnly && !safety.requiresApproval),
    effect: acts ? { key, input: input ?? {}, undo, notifyOnly: order?.notifyOnly ?? false } : null,
    call: kind === "agent" ? { deadline: now + 300_000, effective: {}, outputSchema: null } : null,
  };
}

export class World {
  now = 0;
  /** The run as the latest change left it, with its whole record. */
  ctx;
  trace = [];
  /** Called after every change. */
  watch = () => {};
  private head;
  private cells;
  private catalogVersion;
  private tokens = 0;

  /** @param options `snapshots` gives `checkpoint` and `rollback` a handler. The rest go into the invocation. */
  constructor(catalog, { snapshots = false, maxParallel = null, ...invocation } = {}) {
    this.catalogVersion = catalogVersionOf(catalog, snapshots);
    const cells = new Cells(new Map(), true);
    const unset = { key: null, agent: null, requestedBy: null, rollbackOnFail: false, delayMs: 0, timeoutMs: null };
    const asked = { workflow: "main", input: {}, attendance: "auto", ...unset, ...invocation };
    this.head = JSON.stringify(createRun("run_1", asked, cells, 0));
    this.cells = cells.written;
    this.change((ctx) => start(ctx, maxParallel));
  }

  /** As the store does it: from the saved head, with no cell at hand until the change has asked for it. */
  change(change) {
    const loaded = new Map();
    for (;;) {
      const ctx = new RunContext(JSON.parse(this.head), new Cells(loaded, false), this.catalogVersion, this.now);
      let result;
      try {
        result = transition(ctx, change);
      } catch (error) {
        if (!(error instanceof NotLoaded)) throw error;
        for (const key of error.keys) loaded.set(key, this.cells.get(key) ?? null);
        continue;
      }
      this.head = JSON.stringify(ctx.run);
      for (const [key, text] of ctx.cells.written) this.cells.set(key, text);
      this.trace.push(...ctx.trace);
      this.ctx = new RunContext(ctx.run, new Cells(this.cells, true), this.catalogVersion, this.now);
      this.watch();
      return result;
    }
  }

  get run() {
    return this.ctx.run;
  }

  get effects() {
    return effects.range(this.ctx.cells, 0, this.run.counts.effects);
  }

  get approvals() {
    return approvals.range(this.ctx.cells, 0, this.run.counts.approvals);
  }

  get calls() {
    return calls.all(this.ctx.cells);
  }

  /** The alerts that need a person. */
  get alerts() {
    return messages.range(this.ctx.cells, 0, this.run.counts.messages).filter(({ needs_person }) => needs_person);
  }

  /** The tasks that a worker could be given. */
  get jobs() {
    return this.run.tasks.filter(({ kind }) => kind === "work" || kind === "undo");
  }

  /** Those that are wanted done, such as `["fetch", "undo pay"]`. */
  get work() {
    return this.jobs.filter(({ stopping }) => !stopping).map(labelOf);
  }

  get wakeAt() {
    return this.ctx.nextDeadline;
  }

  passTime(until = this.wakeAt) {
    this.now = Math.max(this.now, until);
    this.change(() => {});
  }

  /** Delivers a job to a worker. Null when the worker finds nothing to do. */
  deliver({ id: task, notBefore = 0 }) {
    this.now = Math.max(this.now, notBefore);
    const assignment = this.change((ctx) => {
      takeOver(ctx, task);
      return assignmentOf(ctx, task);
    });
    if (!assignment) return null;
    const token = `token-${++this.tokens}`;
    const terms = termsOf(assignment, this.now);
    const claimed = terms ? this.change((ctx) => claim(ctx, task, { ...terms, token })) : { effect: null };
    const tell = (outcome) => this.change((ctx) => report(ctx, { task, token, ...claimed, outcome }));
    const timeOut = () => {
      const durationMs = Math.min(assignment.timeLeftMs, 300_000) + 1;
      this.now += durationMs;
      this.change((ctx) => timeOutTask(ctx, { task, token, ...claimed, durationMs }, assignment.kind === "agent"));
    };
    return claimed && { task, assignment, ...claimed, report: tell, timeOut };
  }

  take(label) {
    const task = this.jobs.findLast((job) => labelOf(job) === label);
    if (!task) throw new Error(`the work is [${this.work}], not ${label}`);
    return this.deliver(task);
  }

  finish(label, output = {}) {
    this.take(label).report(success(output));
    return this;
  }

  fail(label, members = {}) {
    this.take(label).report(failure(members));
    return this;
  }

  vote(step, decision = "approved") {
    return this.cast(
      this.approvals.findIndex((item) => item.step === step && item.status === "pending"),
      decision,
    );
  }

  cast(number, decision) {
    const ballot = { id: `vote-${++this.tokens}`, by: "dana", decision, note: null, via: "test", digest: null };
    this.change((ctx) => vote(ctx, number, ballot, null));
    return this;
  }
}

function labelOf({ kind, duty, step }) {
  return duty === "step" ? step : `${duty ?? kind} ${step}`;
}
