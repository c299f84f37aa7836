// A step's `timeout` counts the time in which the step is at work. The engine sets a deadline; while the step only waits
// for a worker, a slot or a person, that is turned into time left. An execution is timed by its worker, which reports how
// long it took. So neither a queue nor an outage that holds up the report can make a step time out. The items of a
// list are runs apart, so a timer looks now and then whether any of them is at work.
import { tick } from "../engine/answer.js";
import type { At } from "../engine/machine.js";
import type { Pass, Trail } from "../engine/state.js";
import { findTask, newTask, stepOf, type RunContext } from "./context.js";
import { isForEachBusy, type Task, type TimerTask, type WorkTask } from "./tasks/task.js";

/** The step itself, unless it waits for something other than its work, and each `invoke` above it. */
function timedPasses(at: At): Pass[] {
  const caller = at.machine.callerOf(at.frame);
  const above = caller ? timedPasses(caller) : [];
  return isTimed(at.pass) ? [at.pass, ...above] : above;
}

function isTimed({ deadline, timeLeftMs, pending, child }: Pass): boolean {
  if (deadline === null && timeLeftMs === undefined) return false;
  return pending ? pending.kind === "InvokeCapability" || pending.kind === "FanOut" : child !== undefined;
}

function timeLeftOf({ deadline, timeLeftMs = Infinity }: Pass, now: number): number {
  return deadline === null ? timeLeftMs : deadline - now;
}

/** For a new task of this step: by trail, what each timeout has left. */
export function timeLeftFor(at: At): Record<Trail, number> | undefined {
  const passes = timedPasses(at);
  const { now } = at.machine.state;
  return passes.length === 0
    ? undefined
    : Object.fromEntries(passes.map((pass) => [pass.trail, timeLeftOf(pass, now)]));
}

/** Takes an execution's time off the timeouts. Of executions that ran side by side, only the longest counts. */
export function spendTime(at: At, { timeLeft }: WorkTask | TimerTask, ms: number): void {
  const { now } = at.machine.state;
  for (const pass of timeLeft ? timedPasses(at) : []) {
    pass.deadline = at.machine.after(Math.min(timeLeftOf(pass, now), (timeLeft?.[pass.trail] ?? Infinity) - ms));
  }
}

/** Stops and starts the clocks, as the last part of every change. */
export function syncTimeouts(ctx: RunContext): void {
  const { machine, now } = ctx;
  syncTimers(ctx);
  for (const { passes } of ctx.run.engine.frames) {
    for (const pass of passes) {
      if (isTimed(pass) && !isAtWork(ctx, pass)) {
        pass.timeLeftMs = timeLeftOf(pass, now);
        pass.deadline = null;
      } else if (pass.timeLeftMs !== undefined) {
        if (isTimed(pass)) pass.deadline ??= machine.after(pass.timeLeftMs);
        delete pass.timeLeftMs;
      }
    }
  }
}

/** Whether time passes for it that no worker will report. */
function isAtWork({ run }: RunContext, { pending, child }: Pass): boolean {
  return run.tasks.some(
    (task) => takesTime(task) && (pending ? task.action === pending.id : task.frames.some(({ id }) => id === child)),
  );
}

/** It waits, but for something that the workflow asks for. */
export function takesTime({ kind }: Task): boolean {
  return kind === "sleep" || kind === "event" || kind === "message" || kind === "callback";
}

/** Gives each list that is under way and under a timeout its timer. */
function syncTimers(ctx: RunContext): void {
  const { run } = ctx;
  if (!run.tasks.some(({ kind }) => kind === "fan" || kind === "timer")) return;
  const lists = run.tasks.filter((task) => task.kind === "fan" && task.action !== null && isForEachBusy(task));
  run.tasks = run.tasks.filter((task) => task.kind !== "timer" || lists.some(({ id }) => id === task.fan));
  for (const list of lists) {
    const at = stepOf(ctx, list);
    const timeLeft = at && timeLeftFor(at);
    if (!timeLeft || run.tasks.some((task) => task.kind === "timer" && task.fan === list.id)) continue;
    run.tasks.push({ ...newTask(ctx, list.step), kind: "timer", fan: list.id, timeLeft, spentMs: 0 });
  }
}

/** A twentieth of the timeout, which is as exact as it gets. */
export function intervalOf({ timeLeft }: TimerTask): number {
  return Math.min(Math.max(Math.ceil(Math.min(...Object.values(timeLeft)) / 20), 50), 60_000);
}

/** An item was at work, which counts for one interval. Safe to apply twice. */
export function chargeList(ctx: RunContext, seen: TimerTask): void {
  const timer = findTask(ctx, seen.id);
  const list = findTask(ctx, seen.fan);
  const at = list && stepOf(ctx, list);
  if (timer?.kind !== "timer" || !at) return;
  timer.spentMs = seen.spentMs + intervalOf(seen);
  spendTime(at, timer, timer.spentMs);
  tick(ctx.machine);
}
