// Unreliable workers and unhurried people around one run. It keeps its own account of what they really did, and
// holds the run to that account after every change.
import { expect } from "vitest";
import { inputsOf } from "../../src/engine/machine.js";
import { findTask } from "../../src/run/context.js";
import { deliverEvent } from "../../src/run/events/delivery.js";
import { isOver } from "../../src/run/run.js";
import { cancel, rollBackRun } from "../../src/run/lifecycle.js";
import { nameOf } from "../../src/run/rollback/effects.js";
import { resolveUndo, retryUndo } from "../../src/run/rollback/undo.js";
import { settle } from "../../src/run/tasks/results.js";
import { Chooser } from "../engine/generate.js";
import { failure, success, World } from "./harness.js";

const MAX_MOVES = 3000;

export class Simulation {
  world;
  /** The kinds of event that have occurred, so that a test can tell what it has covered. */
  seen = new Set();
  private choose;
  private running = [];
  private reported = [];
  private delivered = new Set();
  private claimedKeys = new Set();
  /** By effect: how many times it has really acted, and how many of those a finished undo came after. */
  private acts = new Map();
  private undone = new Map();
  /** Approvals that no pass has used yet, and the inputs that each pass was allowed. */
  private grants = [];
  private allowed = new Map();
  private undos = new Set();
  private ending;

  constructor({ catalog, draws, ...options }) {
    this.choose = new Chooser(draws);
    this.world = new World(catalog, options);
    this.world.watch = () => {
      this.checkGates();
      this.checkUndoOrder();
      this.checkEnding();
    };
    this.world.watch();
  }

  /** Anything may happen, until the choices run out. */
  misbehave() {
    while (!this.choose.exhausted) {
      const moves = this.moves().flatMap(([weight, subjects, move]) =>
        subjects.flatMap((subject) => Array(weight).fill(() => move(subject))),
      );
      if (moves.length === 0) return;
      this.choose.among(moves)();
    }
  }

  private moves() {
    const { world, choose, running } = this;
    const { run } = world;
    const tasks = (wanted) => run.tasks.filter(({ kind }) => kind === wanted);
    const when = (condition) => (condition ? [undefined] : []);
    const over = run.endedAt !== null;
    return [
      [40, this.undelivered(), (job) => this.deliver(job)],
      [30, running, (execution) => this.finish(execution)],
      [4, running.filter(({ assignment }) => assignment.timeLeftMs < Infinity), (execution) => execution.timeOut()],
      [2, running, (execution) => this.crash(execution)],
      [3, world.jobs.filter(({ id }) => this.delivered.has(id)), (job) => this.deliver(job)],
      [2, this.reported.slice(-2), (again) => again()],
      [20, this.questions(), (item) => this.vote(item, choose.weigh({ approved: 4, rejected: 1 }))],
      [20, tasks("event"), (task) => this.sendEvent(task)],
      [20, tasks("callback"), (task) => this.callBack(task)],
      [30, tasks("sleep"), ({ dueAt }) => world.passTime(dueAt)],
      [6, when(world.wakeAt !== null), () => world.passTime()],
      [1, when(!over), () => world.change((ctx) => isOver(ctx.run) || cancel(ctx, "dana", null))],
      [1, when(over), () => world.change((ctx) => rollBackRun(ctx, "dana"))],
      [2, this.openUndos(), (number) => this.attendTo(number, choose.among(["retry", "resolve"]))],
    ];
  }

  /** Workers and the clock do all that they can without a person. */
  work() {
    const { world } = this;
    for (let moves = 0; moves < MAX_MOVES; moves++) {
      const [sleep] = world.run.tasks.filter(({ kind }) => ["sleep", "event", "callback"].includes(kind));
      if (this.running.length > 0) this.finish(this.running[0]);
      else if (world.jobs.length > 0) this.deliver(world.jobs[0]);
      else if (sleep) world.passTime();
      else return;
    }
    throw new Error(`the run is still moving after ${MAX_MOVES} moves`);
  }

  /** People approve what is asked and retry what is stuck, until nothing is. */
  attend() {
    for (let moves = 0; moves < MAX_MOVES; moves++) {
      const [item] = this.questions();
      const [undo] = this.openUndos();
      if (item) this.vote(item, "approved");
      else if (undo !== undefined) this.attendTo(undo, "retry");
      else return;
      this.work();
    }
    throw new Error(`the run still asks after ${MAX_MOVES} answers`);
  }

  questions() {
    return this.world.run.approvals.filter(({ status }) => status === "pending");
  }

  /** Effects that really stand, though the run did not complete or wanted them undone, and that no alert names. */
  untold() {
    const { run, effects, alerts, calls } = this.world;
    const stands = ({ number, rollback }) =>
      (this.acts.get(number) ?? 0) > (this.undone.get(number) ?? 0) &&
      !["resolved", "restored"].includes(rollback?.status);
    const unwanted = ({ handling, rollback }) => rollback !== null || (run.status !== "completed" && !handling);
    const left = effects.filter((effect) => stands(effect) && unwanted(effect));
    if (left.length > 0) this.seen.add("left standing");
    const callOf = (effect) => calls.find(({ number }) => number === effect.call)?.id;
    const named = (effect) =>
      alerts.some(({ message, call_id }) => message.includes(nameOf(effect)) || call_id === callOf(effect));
    return left.filter((effect) => !named(effect)).map(nameOf);
  }

  private undelivered() {
    return this.world.jobs.filter(({ id }) => !this.delivered.has(id));
  }

  private openUndos() {
    const { stuck, held } = this.world.run.undoing;
    return [...stuck, ...held];
  }

  private deliver(job) {
    if (this.delivered.has(job.id)) this.seen.add("redelivered");
    this.delivered.add(job.id);
    const execution = this.world.deliver(job);
    if (!execution) return;
    const { kind, key, safety, input, order, effect } = execution.assignment;
    if (execution.effect !== null && !safety.idempotent) {
      expect(this.claimedKeys, "keys that were claimed before").not.toContain(key);
      this.claimedKeys.add(key);
    }
    if (job.duty === "step" && safety.requiresApproval) {
      const allowed = this.allowed.get(this.world.ctx.machine.awaiting(job.action).pass.trail);
      expect(order ? order.input : input).toEqual(order ? allowed.task : allowed);
      this.seen.add("gated step assigned");
    }
    this.running.push({ ...execution, covers: kind === "undo" && this.acts.get(effect.number) });
  }

  private outcomeOf({ kind }) {
    const { choose } = this;
    if (kind === "undo") return choose.among([success(), failure()]);
    if (kind === "mandate") return success({ decision: choose.weigh({ approved: 2, unavailable: 3, rejected: 1 }) });
    const output = { value: choose.among([0, 0, 1]) };
    const later = kind === "agent" ? [{ kind: "accepted", output }] : [];
    const failures = [failure(), failure(), failure({ acted: false }), failure({ retry: false }), ...later];
    return choose.weigh({ succeed: 4, other: 1 }) === "succeed" ? success(output) : choose.among(failures);
  }

  private finish(execution) {
    const { assignment, covers } = execution;
    const outcome = this.outcomeOf(assignment);
    this.running = this.running.filter((other) => other !== execution);
    if (outcome.acted !== false) this.act(execution);
    if (assignment.kind === "undo" && outcome.kind === "success") {
      const { number } = assignment.effect;
      this.undone.set(number, Math.max(this.undone.get(number) ?? 0, covers ?? 0));
    }
    if (outcome.output?.decision === "approved") this.grants.push(assignment.request);
    execution.report(outcome);
    this.reported.push(() => execution.report(outcome));
  }

  /** The worker acts, and dies before it can say so. Had it outlived the wait for it, nobody could know. */
  private crash(execution) {
    this.running = this.running.filter((other) => other !== execution);
    if (findTask(this.world.ctx, execution.task)) this.act(execution);
  }

  private act({ effect }) {
    if (effect !== null) this.acts.set(effect, (this.acts.get(effect) ?? 0) + 1);
  }

  private vote({ number }, decision) {
    // The item may expire on the way, if a worker has moved the clock.
    this.world.passTime(this.world.now);
    const item = this.world.approvals[number];
    if (item.status !== "pending") return;
    if (decision === "approved") this.grants.push(item);
    this.world.cast(number, decision);
  }

  private sendEvent({ id, action }) {
    const { correlate } = this.world.ctx.machine.awaiting(action).pass.pending;
    this.world.change((ctx) => deliverEvent(ctx, id, { event: { event_type: "done", ...correlate }, principal: null }));
  }

  private callBack({ id }) {
    const outcome = this.choose.among([success(), failure()]);
    this.world.change((ctx) => findTask(ctx, id) && settle(ctx, findTask(ctx, id), null, outcome));
  }

  private attendTo(number, how) {
    this.seen.add(how);
    this.world.change((ctx) =>
      how === "retry" ? retryUndo(ctx, number, "dana") : resolveUndo(ctx, number, "dana", "By hand."),
    );
  }

  /** A pass that has begun to act uses up one approval of exactly its inputs. */
  private checkGates() {
    for (const at of this.world.ctx.machine.active()) {
      const { frame, step, pass } = at;
      if (!step.approval || pass.attempt === 0 || this.allowed.has(pass.trail)) continue;
      const wanted = JSON.stringify([frame.path, step.storeAs, inputsOf(at)]);
      const grant = this.grants.find(({ path, step, inputs }) => JSON.stringify([path, step, inputs]) === wanted);
      expect(grant, `an approval of ${wanted}`).toBeDefined();
      this.grants = this.grants.filter((other) => other !== grant);
      this.allowed.set(pass.trail, grant.inputs);
    }
  }

  /** One undo at a time, and none begins while a newer one is outstanding, unless its own step failed. */
  private checkUndoOrder() {
    const undos = this.world.jobs.filter(({ kind }) => kind === "undo");
    expect(undos.length).toBeLessThan(2);
    for (const { effect: number, round } of undos) {
      if (this.undos.has(`${number}.${round}`)) continue;
      this.undos.add(`${number}.${round}`);
      if (this.undos.size === 3) this.seen.add("three undos");
      const [effect, ...newer] = this.world.effects.slice(number);
      const outstanding = newer.filter(({ rollback }) => ["pending", "failed"].includes(rollback?.status));
      if (effect.outcome === "succeeded") expect(outstanding.map(nameOf)).toEqual([]);
    }
  }

  private checkEnding() {
    const { endedAt, status, error } = this.world.run;
    if (endedAt === null && !this.ending) return;
    this.ending ??= { endedAt, status, error };
    expect({ endedAt, status, error }).toEqual(this.ending);
  }
}
