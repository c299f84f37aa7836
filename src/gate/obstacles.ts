// What would keep one open run from going on, if only workers with this project were left.
import { flowCalls, stepOfCall } from "../engine/history.js";
import { frameInputs, isCode, ROOT_FRAME, stepInputs, stepKey, type CodeFrame, type Frame } from "../engine/state.js";
import { refusalOfInput } from "../executors/handler.js";
import { causeOf } from "../flow/defects.js";
import type { Step } from "../language/model.js";
import { providerFor } from "../language/providers.js";
import { targetOf } from "../language/target.js";
import type { Project } from "../project/project.js";
import { queuesOf, type CatalogVersion } from "../run/catalog.js";
import { providerOf, RunContext } from "../run/context.js";
import { problemWithRun } from "../run/lifecycle.js";
import { effects } from "../run/rollback/effects.js";
import { invocationOf, isTrigger, type Schedule } from "../run/schedules.js";
import { takesTime } from "../run/timeouts.js";
import { transition } from "../run/transition.js";
import type { Turn } from "../run/workflow-tasks.js";
import { resolveTemplate } from "../language/resolve.js";
import { member, type JsonObject } from "../util/json.js";
import type { Functions } from "../worker/functions.js";

export interface Obstacle {
  /**
   * A run that stalls waits for other code. `may_stall` depends on what a function has yet to decide.
   * `fail_firing` is about schedules, and not about runs.
   */
  outcome: "stall" | "suspend" | "fail" | "may_stall" | "fail_firing";
  workflow: string;
  message: string;
}

/** The project, as its workers would have it. */
export interface Checkout extends Pick<Project, "handlers"> {
  catalogVersion: CatalogVersion;
  functions: Functions;
}

/** A step that a run is at, or may come to. */
interface Ahead {
  workflow: string;
  step: Step;
  input?: JsonObject | undefined;
}

/** @param ctx A copy of the whole record, which it changes. */
export async function obstaclesTo(ctx: RunContext, checkout: Checkout): Promise<Obstacle[]> {
  const { run } = ctx;
  if (run.version === null) return ofPendingRun(ctx, checkout);
  const found = [...ofUndos(ctx, checkout), ...ofFunctionsWithinReach(ctx, checkout)];
  const ahead = run.engine.frames.flatMap((frame) => stepsAhead(ctx, frame));
  const takeTurns = async (ctx: RunContext, frames: CodeFrame[]): Promise<boolean> => {
    const before = found.length;
    for (const frame of frames) {
      const { workflow } = frame;
      const lack = lackOfCode(checkout, workflow, ctx.machine.planOf(frame).workflow.code?.version ?? "", "stall");
      found.push(...lack);
      if (lack.length > 0) continue;
      const turn = await checkout.functions.takeTurn(ctx, frame);
      if (typeof turn === "string") found.push({ outcome: "stall", workflow, message: turn });
      else if ("error" in turn) found.push({ outcome: "suspend", workflow, message: causeOf(turn.error).message });
      else {
        for (const { call, inputs: input } of turn.calls) ahead.push({ workflow, step: stepOfCall(call, 0), input });
        found.push(...ofReceives(frame, turn));
      }
    }
    return found.length === before;
  };
  const woken = (await takeTurns(ctx, run.engine.frames.filter(isCode))) && afterWaking(ctx);
  if (woken) await takeTurns(woken, run.engine.frames.filter(isCode));
  for (const one of ahead) found.push(...(await ofStep(ctx, one, checkout)));
  return found;
}

function ofReceives({ workflow, passes }: CodeFrame, { receiving = [] }: Turn): Obstacle[] {
  return receiving.flatMap(({ index, types }) => {
    const { pending } = passes.find(({ step }) => step === index) ?? {};
    const dropped = pending?.kind === "AwaitMessage" ? pending.types.filter((type) => !types.includes(type)) : [];
    return dropped.map((type) => ({
      outcome: "suspend",
      workflow,
      message: `a flow.receive that is open would take a '${type}' message, and its code no longer asks for that type; drop it under flow.patched`,
    }));
  });
}

/** A run that only waits, as it will be when its time is up. */
function afterWaking({ run, cells, catalogVersion, nextDeadline }: RunContext): RunContext | undefined {
  if (nextDeadline === null || !run.tasks.every((task) => takesTime(task) && task.kind !== "callback"))
    return undefined;
  const woken = new RunContext(run, cells, catalogVersion, nextDeadline);
  return transition(woken, () => woken);
}

/** It will start on the new catalog. */
function ofPendingRun({ run, cells }: RunContext, { catalogVersion }: Checkout): Obstacle[] {
  const { agent, requestedBy, engine } = run;
  const invocation = { workflow: engine.workflow, input: frameInputs.get(cells, ROOT_FRAME), requestedBy };
  const message = agent === null ? problemWithRun(catalogVersion, invocation) : lackOfAgent(catalogVersion, agent);
  return message === null ? [] : [{ outcome: "fail", workflow: engine.workflow, message }];
}

export function obstaclesToFiring(schedule: Schedule, { catalogVersion }: Checkout): Obstacle[] {
  const message = isTrigger(schedule.id) ? null : problemWithRun(catalogVersion, invocationOf(schedule));
  return message === null ? [] : [{ outcome: "fail_firing", workflow: schedule.workflow, message }];
}

function lackOfAgent({ catalog }: CatalogVersion, agent: string): string | null {
  return catalog.agents.some(({ id }) => id === agent) ? null : `the registry has no agent '${agent}'; keep it for now`;
}

function stepsAhead({ machine, cells }: RunContext, frame: Frame): Ahead[] {
  const plan = machine.planOf(frame);
  const { workflow } = frame;
  const withInput = (step: Step): Ahead => ({
    workflow,
    step,
    input: stepInputs.find(cells, stepKey(frame.id, step.index)),
  });
  const current = frame.passes.map((pass) => withInput(machine.at(frame, pass).step));
  if (frame.history) {
    const queued = frame.work.map((index) => stepOfCall(flowCalls.get(cells, stepKey(frame.id, index)), index));
    return [...current, ...queued.map(withInput)];
  }
  const deferred = machine.state.deferred.flatMap((deferral) => (deferral.frame === frame.id ? deferral.step : []));
  const isLeft = ({ index, handler }: Step): boolean =>
    plan.hasLoop || handler || index >= frame.cursor || frame.work.includes(index) || deferred.includes(index);
  return [...current, ...plan.workflow.steps.filter(isLeft).map((step) => ({ workflow, step }))];
}

/** With the steps of the workflow that it invokes, unless that is under way, and so is checked where it stands. */
async function ofStep(ctx: RunContext, ahead: Ahead, checkout: Checkout, above: string[] = []): Promise<Obstacle[]> {
  const { workflow, step } = ahead;
  if (step.capability !== "invoke") {
    const obstacle = await ofWork(ctx, ahead, checkout);
    return obstacle ? [{ workflow, ...obstacle }] : [];
  }
  const name = targetOf(step);
  const target = ctx.machine.program.find(name)?.workflow;
  const isUnderWay = ctx.machine
    .active()
    .some((at) => at.pass.child !== undefined && at.frame.workflow === workflow && at.step.index === step.index);
  if (!target || above.includes(name) || (ahead.input && isUnderWay)) return [];
  if (target.code) return lackOfCode(checkout, name, target.code.version, "stall");
  const inside = target.steps.map((step) => ofStep(ctx, { workflow: name, step }, checkout, [...above, name]));
  return (await Promise.all(inside)).flat();
}

async function ofWork(
  ctx: RunContext,
  { step, input }: Ahead,
  checkout: Checkout,
): Promise<Omit<Obstacle, "workflow"> | null> {
  const { capability, domain, bindings } = step;
  const { catalog } = checkout.catalogVersion;
  const stall = (message: string | null): Omit<Obstacle, "workflow"> | null =>
    message === null ? null : { outcome: "stall", message };
  const pinned = providerOf(ctx, capability, domain);
  const agent =
    capability === "delegate" ? member(input ?? resolveTemplate(bindings, () => null), "agent") : pinned?.agent;
  if (typeof agent === "string")
    return stall(lackOfAgent(ctx.catalogVersion, agent) === null ? lackOfAgent(checkout.catalogVersion, agent) : null);
  if (!pinned) return null;
  const handler = providerFor(checkout.handlers.capabilities, capability, domain);
  if (!handler) return stall(`no handler serves '${capability}'; keep it until those runs have passed that step`);
  if (!queuesOf(catalog).includes(pinned.queue))
    return stall(
      `'${capability}' is on the queue '${pinned.queue}' for those runs, and nothing else uses that; keep a worker for it`,
    );
  const refusal = input && (await refusalOfInput(handler, { input, inputSchema: pinned.inputSchema }));
  return refusal?.isDefect
    ? { outcome: "suspend", message: `'${capability}' no longer takes its input: ${refusal.message}` }
    : null;
}

function lackOfCode(
  { handlers }: Checkout,
  workflow: string,
  version: string,
  outcome: Obstacle["outcome"],
): Obstacle[] {
  if (handlers.workflows.some((own) => own.id === workflow && own.version === version)) return [];
  return [{ outcome, workflow, message: `version ${version} of its code is not listed; list that beside the new one` }];
}

/** Nobody can tell which workflows a function will invoke, and it gets the versions that its run began with. */
function ofFunctionsWithinReach({ run, catalogVersion }: RunContext, checkout: Checkout): Obstacle[] {
  const { frames } = run.engine;
  if (!frames.some(isCode)) return [];
  return catalogVersion.catalog.workflows.flatMap(({ name, code, triggers }) => {
    const mayBeInvoked = triggers.length === 0 || triggers.some(({ kind }) => kind === "invoke");
    const isOpen = frames.some(({ path }) => path.includes(name));
    return code && mayBeInvoked && !isOpen ? lackOfCode(checkout, name, code.version, "may_stall") : [];
  });
}

function ofUndos({ run, cells }: RunContext, { handlers, catalogVersion }: Checkout): Obstacle[] {
  return run.undoing.queue.flatMap((number): Obstacle[] => {
    const { agent, capability, domain, undo, items } = effects.get(cells, number);
    if (!undo || items) return [];
    const handler = providerFor(handlers.capabilities, capability, domain);
    // One that is only declared here is run elsewhere.
    const isServed = handler && (handler.compensate || !handler.run);
    const lack = isServed
      ? null
      : `no handler has a compensate for '${capability}'; keep it until those runs are undone`;
    const message = agent === null ? lack : lackOfAgent(catalogVersion, agent);
    return message === null ? [] : [{ outcome: "stall", workflow: run.engine.workflow, message }];
  });
}
