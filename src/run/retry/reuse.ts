// Which outputs a retry reuses, and which lists it resumes. A step whose effect stands is never run again. Any other is,
// from the first step that failed or was undone on: what came after that saw a world which is no more.
import type { Failure } from "../../engine/faults.js";
import { reusable, salvaged } from "../../engine/reuse.js";
import { outputsOf } from "../../engine/scope.js";
import { ROOT_FRAME } from "../../engine/state.js";
import { groupBy } from "../../util/arrays.js";
import { isObject, member, type Json, type JsonObject } from "../../util/json.js";
import type { RunContext } from "../context.js";
import type { StepNode } from "../documents/tree.js";
import { isUndone, mayStand, type Effect, type Items } from "../rollback/effects.js";
import { resumableLists, type ResumableList } from "./carried-over.js";
import type { Loops } from "./loops.js";

/** These say where a run stands, and every run has to find that out for itself. */
const NEVER_REUSED = new Set<string | null>(["checkpoint", "rollback"]);

/** The routes of the step that failed, and of each `invoke` above it. */
export function routesOf(failure: Failure | null | undefined, above = ""): string[] {
  if (!failure?.storeAs) return [];
  const route = above + failure.storeAs;
  const nested = failure.cause && failure.cause.workflow !== failure.workflow;
  return [route, ...routesOf(failure.cause, nested ? `${route}/` : above)];
}

export interface Findings {
  /** The effects of the lists that have an item which did not complete, or has been rolled back. */
  unfinished: Set<number>;
  /** For an item: no output of it holds, since the run above it has changed what it saw. */
  stale: boolean;
}

export class Reuse {
  readonly outputs = new Map<string, JsonObject>();
  readonly lists: Map<string, ResumableList>;
  private readonly effectsAt: Map<string, Effect[]>;
  private readonly failed: Set<string>;
  private stale: boolean;

  /** @param current The effects that are of no earlier round of a loop. */
  constructor(
    private readonly ctx: RunContext,
    private readonly current: Effect[],
    private readonly loops: Loops,
    private readonly findings: Findings,
  ) {
    this.lists = new Map(resumableLists.entries(ctx.cells));
    this.effectsAt = groupBy(current, ({ route }) => route);
    this.failed = new Set(routesOf(ctx.run.error));
    this.stale = findings.stale;
  }

  of(tree: StepNode[]): this {
    const { run, cells, catalogVersion } = this.ctx;
    const plan = run.startedAt === null ? undefined : catalogVersion.program.find(run.engine.workflow);
    this.visit(tree, Object.fromEntries(plan ? outputsOf(cells, plan, ROOT_FRAME) : []), "");
    // A retry that ended early passes on what it never reached.
    this.stale ||= this.loops.restarts.size > 0 || this.current.some(isUndone);
    for (const [route, output] of reusable.entries(cells)) this.take(route, output, true);
    return this;
  }

  private visit(nodes: StepNode[], stores: Json, above: string): void {
    for (const { step, capability, workflow, children, status, pass_id } of nodes) {
      const route = above + step;
      this.stale ||= this.loops.restarts.has(route);
      if (pass_id !== null && this.loops.superseding(route, pass_id) !== undefined) continue;
      const output = member(stores, step);
      if (workflow !== null)
        this.visit(children, member(output, "result") ?? salvaged.find(this.ctx.cells, route) ?? null, `${route}/`);
      this.stale ||= status === "failed" || this.failed.has(route);
      this.take(route, output, workflow === null && !NEVER_REUSED.has(capability));
    }
  }

  private take(route: string, output: Json, isReusable: boolean): void {
    const own = this.effectsAt.get(route) ?? [];
    const list = own.at(-1);
    if (list?.items) return this.takeList(route, output, list, list.items, own.some(mayStand));
    const latest = own.findLast(({ outcome }) => outcome !== "none");
    this.stale ||= latest !== undefined && !mayStand(latest);
    if ((latest ? mayStand(latest) : !this.stale && isReusable) && isObject(output)) this.outputs.set(route, output);
  }

  /** Its output is reused only if nothing about it can have changed. Otherwise each item is looked at in its turn. */
  private takeList(route: string, output: Json, { number, rollback }: Effect, items: Items, stands: boolean): void {
    const isFinished = !rollback && !this.findings.unfinished.has(number);
    if (isFinished && !this.stale && isObject(output)) return void this.outputs.set(route, output);
    const { run, task, count, resumes = [] } = items;
    const stale = !stands && this.current.some(isUndone);
    // One that this run never started is there already.
    if (!this.lists.has(route))
      this.lists.set(route, {
        lists: [{ run, task, count }, ...resumes],
        stale: stale || this.findings.stale,
        acted: [],
      });
    this.stale = true;
  }
}
