// Which outputs a retry reuses, and which lists it resumes. A step whose effect stands is never run again. Any other is,
// from the first step that failed or was undone on: what came after that saw a world which is no more.
import type { Failure } from "../../engine/faults.js";
import {
  earlierHistories,
  earlierOutcomes,
  flowCalls,
  flowOutcomes,
  origins,
  patchesUsed,
  placeOf,
  type EarlierHistory,
  type EarlierOutcome,
  type FlowCall,
} from "../../engine/history.js";
import { failedPasses, nestedRuns, passKey, type NestedRun } from "../../engine/passes.js";
import { earlierRequests, requestOf, reusable, salvaged } from "../../engine/reuse.js";
import { isWithin, matcherOf, routeIn, routeOfCall, routesAbove, stemOf, type Matches } from "../../engine/routes.js";
import { outputsOf } from "../../engine/scope.js";
import { passIdOf, ROOT_FRAME, rowsOf, stepKey, stores } from "../../engine/state.js";
import type { Workflow } from "../../language/model.js";
import { equal, isObject, member, own, type Json } from "../../util/json.js";
import type { RunContext } from "../context.js";
import { isUndone, mayStand, type Effect, type Items } from "../rollback/effects.js";
import { resumableLists, type ResumableList } from "./carried-over.js";
import { lastReads } from "./last-reads.js";
import type { Loops } from "./loops.js";
import { transactionsThatStayUndone } from "./transactions.js";

/** These say where a run stands, and every run has to find that out for itself. */
const NEVER_REUSED = new Set(["checkpoint", "rollback"]);

/** The routes of the step that failed, and of each `invoke` above it. */
export function routesOf(failure: Failure | null | undefined, above = ""): string[] {
  // What a function has thrown itself may have a call's failure as its cause.
  if (!failure?.storeAs) return failure ? routesOf(failure.cause, above) : [];
  const route = above + (failure.key ?? failure.storeAs);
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
  readonly outputs = new Map<string, Json>();
  readonly requests: Map<string, string>;
  readonly lists: Map<string, ResumableList>;
  readonly histories = new Map<string, EarlierHistory>();
  readonly outcomes = new Map<string, EarlierOutcome>();
  private readonly effectsAt: (route: string) => Matches<Effect>;
  private readonly failed: Set<string>;
  private stale: boolean;
  /** The first pass whose effect is made anew. What a function read after that, it reads again. */
  private worldChangedAt: number;

  /** @param current The effects that are of no earlier round of a loop. */
  constructor(
    private readonly ctx: RunContext,
    private readonly current: Effect[],
    private readonly loops: Loops,
    private readonly findings: Findings,
  ) {
    this.lists = new Map(resumableLists.entries(ctx.cells));
    this.effectsAt = matcherOf(current, ({ route }) => route);
    this.failed = new Set(routesOf(ctx.run.error));
    this.requests = new Map(earlierRequests.entries(ctx.cells));
    this.stale = findings.stale;
    this.worldChangedAt = findings.stale ? -1 : Infinity;
  }

  plan(): this {
    const { run, cells, catalogVersion } = this.ctx;
    const plan = run.startedAt === null ? undefined : catalogVersion.program.find(run.engine.workflow);
    if (plan?.workflow.code) this.visitCalls(ROOT_FRAME, "");
    else if (plan)
      this.visitSteps(plan.workflow, ROOT_FRAME, Object.fromEntries(outputsOf(cells, plan, ROOT_FRAME)), "");
    // A retry that ended early passes on what it never reached.
    this.stale ||= this.loops.restarts.size > 0 || this.current.some(isUndone);
    for (const [route, history] of earlierHistories.entries(cells))
      if (!this.histories.has(route)) this.histories.set(route, history);
    for (const [route, output] of reusable.entries(cells)) this.take(route, output, true);
    for (const [route, outcome] of earlierOutcomes.entries(cells)) this.passOn(route, outcome);
    this.countOutcomes();
    return this;
  }

  /** The effects of a step that may have acted, with those of the steps nested in it. */
  private within(route: string): Effect[] {
    return this.effectsAt(route).within.filter(({ outcome }) => outcome !== "none");
  }

  /** Steps go in the order of their list. A handler runs again whenever its run escalates. */
  private visitSteps({ steps }: Workflow, frame: number, stores: Json, above: string): void {
    const { cells } = this.ctx;
    for (const step of steps.filter(({ handler }) => !handler)) {
      const { storeAs, capability } = step;
      const route = routeIn(above, storeAs);
      const failedPass = failedPasses.find(cells, passKey(frame, storeAs));
      const nested = nestedRuns.find(cells, passKey(frame, storeAs));
      this.stale ||= this.loops.restarts.has(route);
      if (this.loops.superseding(route, failedPass ?? nested?.frame ?? Infinity) !== undefined) continue;
      const output = isObject(stores) ? own(stores, storeAs) : undefined;
      if (output !== undefined) this.requests.set(route, requestOf(step));
      const hasFailed = failedPass !== undefined;
      if (hasFailed && output !== undefined && !this.failed.has(route) && this.hasActedSince(failedPass)) {
        // What stands may have been done because of this failure, so the step has to fail as it did.
        this.outputs.set(route, output);
        continue;
      }
      if (nested) this.visitNested(nested, output ?? null, route);
      this.stale ||= hasFailed || this.failed.has(route);
      // An effect that the run took over only as it ended is in no pass.
      if (output !== undefined || this.effectsAt(route).same.some(({ trail }) => trail !== "/"))
        this.take(route, hasFailed ? undefined : output, !nested && !NEVER_REUSED.has(capability));
    }
  }

  /** @param besides The route of a step whose own effects do not count. */
  private hasActedSince(passId: number, besides = ""): boolean {
    return this.current.some((it) => mayStand(it) && passIdOf(it) > passId && !isWithin(it.route, besides));
  }

  private visitNested({ workflow: name, frame }: NestedRun, output: Json, route: string): void {
    const { cells, catalogVersion } = this.ctx;
    const { workflow } = catalogVersion.program.get(name);
    if (workflow.code) return this.visitCalls(frame, route);
    const stores = (workflow.result ? null : member(output, "result")) ?? salvaged.find(cells, route) ?? null;
    this.visitSteps(workflow, frame, stores, route);
  }

  /**
   * A function has to take the way that led to its standing effects, so it is told again every outcome that came before
   * them, failures too. Only the failure that ended the run is always tried again.
   */
  private visitCalls(frame: number, above: string): void {
    const { cells } = this.ctx;
    const calls = rowsOf(flowCalls, cells, frame);
    const outcomes = rowsOf(flowOutcomes, cells, frame);
    const routes = calls.map((call) => routeOfCall({ route: above }, call));
    const isCallerNeeded = frame !== ROOT_FRAME && !this.failed.has(above) && this.hasActedSince(frame, above);
    const needed = isCallerNeeded
      ? outcomes.length
      : (calls.findLast((_, index) => this.within(routes[index] ?? "").some(mayStand))?.after ?? 0);

    let { error } = this.ctx.run;
    while (error?.cause) error = error.cause;
    const hasThrown = error?.storeAs === null && (frame === ROOT_FRAME || this.failed.has(above));
    const readAgain = hasThrown
      ? lastReads(calls, outcomes, (index) => this.within(routes[index] ?? "").length > 0)
      : [];

    const repeated = [...readAgain, ...routes.flatMap((route, index) => (this.failed.has(route) ? index : []))];
    const failed = hasThrown ? error?.transaction : undefined;
    const stayUndone = transactionsThatStayUndone({ calls, outcomes, needed, repeated, failed });

    const visitCall = (index: number, outcome?: EarlierOutcome, pass = Infinity): void => {
      const [call, route = ""] = [calls[index], routes[index]];
      // One that was still waiting to be told its earlier outcome is passed on.
      if (!call || (!outcome && earlierOutcomes.find(cells, route))) return;
      const output = stores.find(cells, stepKey(frame, index));
      const isNeeded = outcome !== undefined && outcome.position < needed;
      const hasTimedOut = (call.kind === "waitFor" || call.kind === "receive") && equal(output ?? {}, {});
      const holds = !readAgain.includes(index) && ((isNeeded && pass < this.worldChangedAt) || !this.stale);
      const stands = this.isIntact(route, false);
      const undoneIn = holds && !stands ? stayUndone.find((trail) => call.within?.startsWith(trail)) : undefined;
      const isIntact = undoneIn !== undefined || (!outcome?.undoneIn && this.isIntact(route, holds));
      const isReused = outcome?.failure || hasTimedOut ? isNeeded && !this.failed.has(route) : isIntact;
      if (outcome && isReused && (call.kind !== "undo" || undoneIn !== undefined)) {
        this.outcomes.set(route, { ...outcome, undoneIn });
        // An undo keeps its place and its time, and still takes back whatever its transaction has done anew.
        if (output !== undefined && call.kind !== "undo") this.outputs.set(route, output);
        return;
      }
      if (outcome?.undoneIn) this.worldChangedAt = Math.min(this.worldChangedAt, pass);
      const nested = nestedRuns.find(cells, passKey(frame, index));
      if (nested) this.visitNested(nested, output ?? null, route);
      this.stale = true;
      this.take(route, undefined, false);
    };
    for (const [position, { call, pass, ...outcome }] of outcomes.entries())
      visitCall(call, { ...outcome, position }, pass);
    const ended = new Set(outcomes.map(({ call }) => call));
    for (const index of calls.keys()) if (!ended.has(index)) visitCall(index);
    const keys = calls.map(({ takesOver, key }) => takesOver ?? key);
    const failures = outcomes.flatMap(({ failure }, position) => (failure ? position : []));
    const failuresBefore = ({ after }: FlowCall): number => failures.filter((position) => position < after).length;
    const origin = origins.find(cells, frame);
    if (origin)
      this.histories.set(above, {
        ...origin,
        patches: patchesUsed.find(cells, frame),
        left: 0,
        standing: [],
        others: keys,
        places: Object.fromEntries(
          calls.map((call, index) => [keys[index] ?? "", placeOf(call, index, failuresBefore(call))]),
        ),
      });
  }

  /** Whether all that the call did stands. @param otherwise For one that did nothing. */
  private isIntact(route: string, otherwise: boolean): boolean {
    const own = this.within(route);
    const isWhole = ({ number, items, rollback }: Effect): boolean =>
      !items || (!rollback && !this.findings.unfinished.has(number));
    const lists = this.effectsAt(route).same.filter(({ items }) => items);
    const acted = own.filter(({ outcome }) => outcome === "succeeded");
    return [...own, ...lists].every(isWhole) && (acted.length > 0 ? acted.every(mayStand) : otherwise);
  }

  /** It comes after those of this run's own history. */
  private passOn(route: string, outcome: EarlierOutcome): void {
    const output = reusable.find(this.ctx.cells, route);
    if (this.outcomes.has(route)) return;
    if (!outcome.failure && !this.isIntact(route, !this.stale)) return void this.outputs.delete(route);
    this.outcomes.set(route, { ...outcome, position: this.outcomes.size + outcome.position });
    if (output !== undefined) this.outputs.set(route, output);
  }

  private countOutcomes(): void {
    const split = (route: string): [EarlierHistory | undefined, string] => {
      const at = route.lastIndexOf("/");
      return [this.histories.get(route.slice(0, Math.max(at, 0))), route.slice(at + 1)];
    };
    for (const history of this.histories.values()) Object.assign(history, { left: 0, standing: [] });
    for (const [history] of [...this.outcomes.keys()].map(split)) if (history) history.left++;
    const standing = new Set(this.current.filter(mayStand).flatMap(({ route }) => routesAbove(route)));
    for (const [history, key] of [...standing].map(split)) history?.standing.push(key);
    for (const [above, history] of this.histories) {
      const stands = matcherOf(history.standing, (key) => key);
      const stems = new Set(history.standing.map(stemOf));
      // The effect that stands may have been a second try at this very call.
      const isInDoubt = (key: string): boolean => stems.has(stemOf(key)) && !this.outcomes.has(routeIn(above, key));
      history.others = history.others.filter(
        (key) => stands(key).same.length === 0 && stands(key).alike.length > 0 && !isInDoubt(key),
      );
      history.places = Object.fromEntries(Object.entries(history.places).filter(([key]) => stands(key).alike.length));
    }
  }

  private take(route: string, output: Json | undefined, isReusable: boolean): void {
    const own = this.effectsAt(route).same;
    const undone = own.find((effect) => effect.outcome === "succeeded" && !mayStand(effect));
    if (undone) this.worldChangedAt = Math.min(this.worldChangedAt, passIdOf(undone));
    const list = own.at(-1);
    if (list?.items) return this.takeList(route, output ?? null, list, list.items, own.some(mayStand));
    const latest = own.findLast(({ outcome }) => outcome !== "none");
    this.stale ||= latest !== undefined && !mayStand(latest);
    if ((latest ? mayStand(latest) : !this.stale && isReusable) && output !== undefined)
      this.outputs.set(route, output);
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
