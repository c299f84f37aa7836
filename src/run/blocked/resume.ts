// What a person can do about a suspended run.
import { answer } from "../../engine/answer.js";
import type { At } from "../../engine/machine.js";
import { markReused } from "../../engine/reuse.js";
import { flawOfOutput } from "../../engine/step.js";
import { InvoqError } from "../../errors.js";
import type { Step } from "../../language/model.js";
import type { Json } from "../../util/json.js";
import { RunContext, stepOf } from "../context.js";
import { effects, type Effect } from "../rollback/effects.js";
import { isSuspension, type BlockedTask } from "../tasks/task.js";
import { NOT_HAPPENED } from "../tasks/outcomes.js";
import { withAnchors } from "../tasks/results.js";
import { beginAsking, noteBlock, redo, remedyOf, tryOf } from "./blocks.js";
import { adopt, deny, unblock } from "./verdicts.js";

export interface Resumption {
  by: string;
  /** The step has happened, with this output. */
  output?: Json | undefined;
  notHappened?: boolean | undefined;
  /** Which, if several are suspended. */
  step?: string | undefined;
}

/** Why an output does not fit the capability, or null. */
export type OutputCheck = (step: Step, output: Json) => string | null;

/** False if nothing in the run itself is suspended. */
export function resumeRun(ctx: RunContext, resumption: Resumption, check: OutputCheck): boolean {
  const { by, output, notHappened, step } = resumption;
  const all = ctx.run.tasks.filter(isSuspension);
  const tasks = all.filter((task) => step === undefined || task.step === step || callIdOf(task) === step);
  const names = all.map((task) =>
    all.some((other) => other !== task && other.step === task.step) ? callIdOf(task) : task.step,
  );
  if (all.length === 0) return false;
  if (tasks.length === 0)
    throw refusal(ctx, `'${step ?? ""}' is not suspended; give --step one of ${names.join(", ")}`);
  if (tasks.length > 1 && (output !== undefined || notHappened))
    throw refusal(ctx, `several steps are suspended; say which with --step, one of ${names.join(", ")}`);

  const outcome = output !== undefined ? "happened" : notHappened ? NOT_HAPPENED : null;
  for (const task of tasks) {
    const at = stepOf(ctx, task);
    const trying = tryOf(ctx.run, task);
    if (trying?.kind === "work" && trying.claim !== undefined) {
      if (outcome === null) continue;
      throw refusal(ctx, `step '${task.step}' is being tried again at this moment; wait for that`);
    }
    const path = at?.frame.path ?? ctx.machine.frame(task.frame)?.path ?? [];
    ctx.record("run.resumed", { by, path, step: task.step, outcome, output: output ?? null });
    noteBlock(ctx, task, "suspension_ended", { by, outcome });
    if (output !== undefined) giveOutput(ctx, task, at, output, check);
    else if (notHappened) giveDenial(ctx, task);
    else proceed(ctx, task, at);
  }
  return true;
}

/** Calls of a function may share a name. */
export function callIdOf({ step, id }: BlockedTask): string {
  return `${step}#${id}`;
}

function refusal({ run }: RunContext, why: string, code: "conflict" | "invalid_input" = "conflict"): InvoqError {
  return new InvoqError(code, `run ${run.id} cannot be resumed so: ${why}`);
}

function outcomeOf({ cells }: RunContext, { work }: BlockedTask): Effect["outcome"] | undefined {
  return work?.effect === undefined ? undefined : effects.get(cells, work.effect).outcome;
}

function giveOutput(ctx: RunContext, task: BlockedTask, at: At | undefined, output: Json, check: OutputCheck): void {
  if (!at) throw refusal(ctx, "it is suspended in its function, and no step waits for an output");
  // The step's own output is made from an agent's reply, and a recheck reads another step's.
  const flaw =
    task.work && (task.work.duty !== "step" || at.step.capability === "delegate")
      ? null
      : (flawOfOutput(at.step, withAnchors(at.step.capability, output)) ?? check(at.step, output));
  if (flaw !== null) throw refusal(ctx, flaw, "invalid_input");
  if (task.reason === "might_act_twice") markReused(at, at.pass.mayBe);
  adopt(ctx, task, { kind: "success", output });
  if (!task.work) answer(at, { kind: "Output", value: withAnchors(at.step.capability, output) });
}

function giveDenial(ctx: RunContext, task: BlockedTask): void {
  const outcome = outcomeOf(ctx, task);
  if (outcome === "succeeded") throw refusal(ctx, `step '${task.step}' is known to have happened; give it --output`);
  if (outcome !== "unknown") throw refusal(ctx, "no effect of it is in doubt; leave out --not-happened");
  deny(ctx, task, true);
}

function proceed(ctx: RunContext, task: BlockedTask, at: At | undefined): void {
  const { work, doubt, reason, until } = task;
  if (
    !doubt &&
    until === null &&
    work &&
    (reason === "invalid_output" || outcomeOf(ctx, task) === "unknown") &&
    reason !== "worker_crashed"
  )
    throw refusal(ctx, `step '${task.step}' must not start again. ${remedyOf(ctx, task)}`);
  unblock(ctx, task);
  if (!at) return;
  delete at.pass.crashes;
  if (!work) answer(at, { kind: "Again", from: "inputs" });
  else if (doubt) beginAsking(ctx, at, work, doubt);
  else redo(ctx, at, work);
}
