// Applies a pure change to a run: read what it needs, commit if nobody else has, then see to the jobs.
import { setTimeout as sleep } from "node:timers/promises";
import { Cells, NotLoaded } from "../../engine/cells.js";
import { RunContext } from "../../run/context.js";
import { heads, type Run } from "../../run/run.js";
import { itemSemaphoreOf } from "../../run/semaphores.js";
import { transition } from "../../run/transition.js";
import { dispatch } from "../jobs/dispatch.js";
import { syncTally } from "../limits/item-counts.js";
import { semaphoresChanged, serveLine } from "../limits/semaphores.js";
import { commit, type Along } from "../redis/store.js";
import type { RunStore } from "../run-store.js";
import { uniqueToken } from "../unique.js";
import { readCells, readWhole, type Snapshot } from "./view.js";
import { beforeOf, writesOf, type Before } from "./writes.js";

export interface Options<Result = unknown> {
  /** The task whose job is making the change. */
  own?: number | undefined;
  /** Cells that the change is known to need. */
  reads?: string[] | undefined;
  /** Sees where the change has led, and may add to it in the same commit. */
  after?: (ctx: RunContext) => void;
  /** Made in the same commit, and only if the guards hold. Otherwise the change is dropped, and `Refused` thrown. */
  along?: (result: Result, run: Run) => Partial<Along> | undefined;
  /** The caller keeps nothing of the run that the change is given, other than what never changes. */
  forgets?: boolean;
  /** With `replicas`, resolves only once they have the change. One that a failover has lost is made again. */
  durable?: boolean;
  /** Set if the run keeps its turn: its next step on this queue then goes to the front. */
  turn?: { queue: string; since: number } | undefined;
}

interface Applied<Result> {
  result: Result;
  ctx: RunContext;
  before: Before;
  /** Absent if nothing changed. */
  rev?: string;
}

export class Refused extends Error {}

/** After this many trips for missing cells, the whole record is cheaper. */
const MAX_TRIPS = 4;

export class Records {
  /** Changes from this process take turns, rather than lose the compare-and-set to each other. */
  private readonly underWay = new Map<string, Promise<void>>();

  constructor(private readonly store: RunStore) {}

  /** The whole record, to look at. */
  async read(runId: string): Promise<RunContext> {
    return this.contextOf(await readWhole(this.store, runId));
  }

  /** `change` may be called several times, each time on a fresh copy of the run. */
  async change<Result>(
    runId: string,
    change: (ctx: RunContext) => Result,
    options: Options<Result> = {},
  ): Promise<Result> {
    const apply = (): Promise<Applied<Result>> => this.apply(runId, change, options);
    const applying = this.underWay.get(runId)?.then(apply) ?? apply();
    const leave = (): void => {
      if (this.underWay.get(runId) === over) this.underWay.delete(runId);
    };
    const over = applying.then(leave, leave);
    this.underWay.set(runId, over);
    const { result, ctx, before, rev } = await applying;
    // Only now that others may change the run, since this may lead back to it.
    if (ctx.run.item !== undefined || before.tickets.length + ctx.run.tickets.length > 0)
      await followUp(this.store, ctx, before);
    return !options.durable || (await this.store.replicas.have(rev)) ? result : this.change(runId, change, options);
  }

  async contextOf({ head, cells, whole, current }: Snapshot): Promise<RunContext> {
    const { catalogs, clock } = this.store;
    const run = heads.decode(head);
    // A whole record comes without the time and the current version, which only an ended run can do without.
    const latest = whole && (run.endedAt === null || run.version === null) ? await catalogs.current() : null;
    const catalogVersion = await catalogs.get(run.version ?? latest?.version ?? current);
    return new RunContext(run, new Cells(cells, whole), catalogVersion, clock.now());
  }

  private async apply<Result>(
    runId: string,
    change: (ctx: RunContext) => Result,
    options: Options<Result>,
  ): Promise<Applied<Result>> {
    const { store } = this;
    const wanted = new Set(options.reads);
    const kept = store.recent.take(runId);
    const { withdrawals } = store.recent;
    let snapshot = kept?.snapshot;
    let confirmed = false;
    for (let round = 0; ; round++) {
      if (!snapshot || round > 0) {
        const lacking = [...wanted].filter((key) => !snapshot?.cells.has(key));
        const whole = round > MAX_TRIPS && wanted.size > MAX_TRIPS;
        snapshot = await (whole ? readWhole(store, runId) : readCells(store, runId, lacking, snapshot));
        confirmed = true;
      }
      const ctx =
        kept?.reusable && round === 0
          ? new RunContext(kept.run, new Cells(snapshot.cells, false), kept.catalogVersion, store.clock.now())
          : await this.contextOf(snapshot);
      const before = beforeOf(ctx);
      let result;
      try {
        result = transition(ctx, change);
        options.after?.(ctx);
      } catch (error) {
        if (error instanceof NotLoaded) for (const key of error.keys) wanted.add(key);
        else if (confirmed) throw error;
        continue;
      }

      const head = ctx.headIfChanged(snapshot.head);
      // Only a commit proves that a remembered revision is still the latest.
      if (head === null && !confirmed) continue;
      if (head !== null && !(await this.commit({ result, ctx, before }, snapshot, head, options))) {
        snapshot = undefined;
        if (round > 2) await sleep(Math.random() * Math.min(round * 5, 100));
        continue;
      }
      const isMoving = options.own !== undefined || ctx.run.tasks.some(({ kind }) => kind === "work");
      // Word of a later change can overtake the reply to this one.
      if (isMoving && withdrawals === store.recent.withdrawals)
        store.recent.keep(ctx, snapshot, options.forgets ?? false);
      if (head !== null) await dispatch(store, ctx, before, options);
      return { result, ctx, before, ...(head !== null && { rev: snapshot.rev }) };
    }
  }

  /** On success, brings the snapshot up to the new revision. */
  private async commit<Result>(
    { result, ctx, before }: Applied<Result>,
    snapshot: Snapshot,
    head: string,
    { own, along, durable }: Options<Result>,
  ): Promise<boolean> {
    const { connection, keys, replicas } = this.store;
    const { guards = [], commands = [] } = along?.(result, ctx.run) ?? {};
    const rev = uniqueToken();
    const outcome = await commit(connection, {
      key: keys.run(ctx.run.id),
      from: snapshot.rev,
      to: rev,
      guards,
      commands: [
        ...writesOf(this.store, ctx, { rev, head }, before, own),
        ...commands,
        ...(durable ? replicas.receipt(rev) : []),
      ],
    });
    if (outcome === "refused") throw new Refused();
    if (outcome === "stale") return false;
    snapshot.rev = rev;
    snapshot.head = head;
    ctx.cells.written.forEach((value, key) => snapshot.cells.set(key, value));
    return true;
  }
}

/** What a change means for other runs. The commit has put it on an agenda, so the sweep does whatever fails here. */
async function followUp(store: RunStore, { run }: RunContext, before: Before): Promise<void> {
  const lines = semaphoresChanged(before.tickets, run.tickets).map((line) => serveLine(store, line));
  // Whoever has just decided an item must not find its step still parked.
  const unparked =
    run.item && before.standing === "parked" && !run.parked ? [syncTally(store, itemSemaphoreOf(run.item))] : [];
  await Promise.all([...lines, ...unparked]).catch(store.warn);
}
