// Which runs can be retried, and what the new run takes over.
import type { Failure } from "../../engine/faults.js";
import { salvaged } from "../../engine/reuse.js";
import { outputsOf } from "../../engine/scope.js";
import { frameInputs, ROOT_FRAME } from "../../engine/state.js";
import { InvoqError } from "../../errors.js";
import { isObject, member, type Json, type JsonObject } from "../../util/json.js";
import type { RunContext } from "../context.js";
import type { StepNode } from "../documents/tree.js";
import { idOf } from "../ids.js";
import type { Invocation } from "../invocation.js";
import { effectInputs, effectOutputs, effects, mayStand, nameOf, type Effect } from "../rollback/effects.js";
import { retryKeyOf, type CarriedOver } from "./carried-over.js";

/** These say where a run stands, and every run has to find that out for itself. */
const NEVER_REUSED = new Set<string | null>(["checkpoint", "rollback"]);

/** Marks the run as retried by `freshId`, unless it has been already, and returns the run to make. */
export function planRetry(ctx: RunContext, tree: StepNode[], by: string, freshId: string): [string, Invocation] {
  const { run, cells } = ctx;
  checkRetriable(ctx);
  const carriedOver = carriedOverFrom(ctx, tree);
  if (!run.retriedBy) ctx.record("run.retried", { by });
  run.retriedBy ??= freshId;
  const input = frameInputs.get(cells, ROOT_FRAME);
  const timeoutMs = run.deadline === null ? null : run.deadline - run.notBefore;
  const asked = {
    attendance: run.attendance ?? undefined,
    priority: run.priority,
    rollbackOnFail: run.rollbackOnFail,
    timeoutMs,
  };
  const what = { workflow: run.engine.workflow, input, key: retryKeyOf(run.id), requestedBy: by, carriedOver };
  return [run.retriedBy, { ...what, ...asked }];
}

export function checkRetriable({ run }: RunContext): void {
  const refuse = (why: string): never => {
    throw new InvoqError("conflict", `run ${run.id} cannot be retried: ${why}`);
  };
  if (run.agent !== null) refuse(`it is a call, so use "invoq agent invoke" again`);
  if (run.item) refuse(`it is an item of ${run.item.run}, so start its workflow anew with "invoq run"`);
  if (run.endedAt === null || run.status === "completed") refuse(`it is ${run.status}`);
  if (run.undoing.queue.length + run.undoing.held.length > 0)
    refuse(`it has an open rollback; see "invoq rollbacks list"`);
}

/** The routes of the step that failed, and of each `invoke` above it. */
function routesOf(failure: Failure | null | undefined, above = ""): string[] {
  if (!failure?.storeAs) return [];
  const route = above + failure.storeAs;
  const nested = failure.cause && failure.cause.workflow !== failure.workflow;
  return [route, ...routesOf(failure.cause, nested ? `${route}/` : above)];
}

/**
 * A step whose effect stands is never run again. Any other is, from the first step that failed or was undone on:
 * what came after that saw a world which is no more.
 */
function carriedOverFrom(ctx: RunContext, tree: StepNode[]): CarriedOver {
  const { run, cells, catalogVersion } = ctx;
  const log = effects
    .range(cells, 0, run.counts.effects)
    .filter(({ handling, outcome }) => !handling && outcome !== "none");
  const failed = new Set(routesOf(run.error));
  const outputs = new Map<string, JsonObject>();
  let stale = false;

  const visit = (nodes: StepNode[], stores: Json, above: string): void => {
    for (const { step, capability, workflow, children, status } of nodes) {
      const route = above + step;
      const output = member(stores, step);
      const latest = log.findLast((effect) => effect.route === route);
      if (workflow !== null)
        visit(children, member(output, "result") ?? salvaged.find(cells, route) ?? null, `${route}/`);
      stale ||= status === "failed" || failed.has(route) || (latest !== undefined && !mayStand(latest));
      const holds = latest ? mayStand(latest) : !stale && workflow === null && !NEVER_REUSED.has(capability);
      if (holds && isObject(output)) outputs.set(route, output);
    }
  };
  const plan = run.startedAt === null ? undefined : catalogVersion.program.find(run.engine.workflow);
  visit(tree, Object.fromEntries(plan ? outputsOf(cells, plan, ROOT_FRAME) : []), "");

  const standing = log.filter(mayStand);
  const inTheWay = standing.find(({ route }) => !outputs.has(route));
  if (inTheWay) throw new InvoqError("conflict", whyNotRetriable(ctx, inTheWay));
  return {
    from: run.id,
    requesters: [...(run.retryOf?.requesters ?? []), ...(run.requestedBy === null ? [] : [run.requestedBy])],
    outputs: [...outputs],
    effects: standing.map((effect) => {
      return {
        effect,
        input: effectInputs.get(cells, effect.number),
        output: effectOutputs.find(cells, effect.number) ?? null,
      };
    }),
  };
}

export function whyNotRetriable({ run }: RunContext, effect: Effect): string {
  const fix = effect.rollback
    ? `make sure that it left nothing behind, and run "invoq rollbacks resolve ${idOf("undo", run.id, effect.number)} --note TEXT"`
    : `run "invoq runs rollback ${run.id}"`;
  const why = effect.items ? "would run all its items again, those that have acted too" : "might act twice";
  return `run ${run.id} cannot be retried, since ${nameOf(effect)} ${why}; first ${fix}`;
}
