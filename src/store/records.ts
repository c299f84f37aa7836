// Applies a pure change to a run: read what it needs, commit if nobody else has, then see to the jobs.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Cells, NotLoaded } from "../engine/cells.js";
import { InvoqError } from "../errors.js";
import { Host } from "../host/host.js";
import { fanLineOf } from "../host/places.js";
import type { Run, Task } from "../host/run.js";
import { transition } from "../host/transition.js";
import { commit, type Along } from "./commit.js";
import { jobIdOf, retiredJobs, runJob, taskJob } from "./job-shape.js";
import { linesMoved, serveLine } from "./lines.js";
import { heads, read, readHead, type Snapshot } from "./snapshot.js";
import type { Store } from "./store.js";
import { syncTally } from "./tallies.js";
import { beforeOf, writesOf, type Before } from "./writes.js";

export interface Options<Result = unknown> {
  /** The task whose job is making the change. */
  own?: number | undefined;
  /** Cells that the change is known to need. */
  reads?: string[];
  /** Made in the same commit, and only if the guards hold. Otherwise the change is dropped, and `Refused` thrown. */
  along?: (result: Result, run: Run) => Along | undefined;
}

interface Applied<Result> {
  result: Result;
  host: Host;
  before: Before;
}

export class Refused extends Error {}

/** After this many trips for missing cells, the whole record is cheaper. */
const MAX_TRIPS = 4;
const CACHED_RUNS = 1000;
const CACHED_CELL_BYTES = 2048;

export class Records {
  /** The latest known revision of runs that are moving. A change tries that first, and the commit checks it. */
  private readonly recent = new Map<string, Snapshot>();
  private readonly turns = new Map<string, Promise<unknown>>();
  private currentVersion: string | null = null;

  constructor(private readonly store: Store) {}

  /** The whole record, to look at. */
  async read(runId: string): Promise<Host> {
    return (await this.readRevision(runId)).host;
  }

  async readRevision(runId: string): Promise<{ host: Host; rev: number }> {
    const snapshot = await this.load(runId, null, "whole");
    return { host: await this.hostOf(snapshot), rev: snapshot.rev };
  }

  /** `change` may be called several times, each time on a fresh copy of the run. */
  async change<Result>(runId: string, change: (host: Host) => Result, options: Options<Result> = {}): Promise<Result> {
    // Changes from this process take turns, rather than lose the compare-and-set to each other.
    const attempt = (): Promise<Applied<Result>> => this.apply(runId, change, options);
    const turn = this.turns.get(runId)?.then(attempt, attempt) ?? attempt();
    this.turns.set(runId, turn);
    const { result, host, before } = await turn.finally(
      () => this.turns.get(runId) === turn && this.turns.delete(runId),
    );
    // Only now that its turn is over, since this may lead back to the same run.
    if (host.run.item ?? before.tickets.length + host.run.tickets.length > 0) await followUp(this.store, host, before);
    return result;
  }

  private async apply<Result>(
    runId: string,
    change: (host: Host) => Result,
    options: Options<Result>,
  ): Promise<Applied<Result>> {
    const wanted = new Set(options.reads);
    let snapshot = this.recent.get(runId) ?? null;
    this.recent.delete(runId);
    let confirmed = false;
    for (let round = 0; ; round++) {
      if (!snapshot || round > 0) {
        const lacking = [...wanted].filter((key) => !snapshot?.cells.has(key));
        snapshot = await this.load(runId, snapshot, round > MAX_TRIPS && wanted.size > MAX_TRIPS ? "whole" : lacking);
        confirmed = true;
      }
      const host = await this.hostOf(snapshot);
      const before = beforeOf(host);
      let result;
      try {
        result = transition(host, change);
      } catch (error) {
        if (error instanceof NotLoaded) for (const key of error.keys) wanted.add(key);
        else if (confirmed) throw error;
        continue;
      }

      const head = changedHead(host, snapshot);
      // Only a commit proves that a remembered revision is still the latest.
      if (head === null && !confirmed) continue;
      if (
        head !== null &&
        !(await this.commit(host, snapshot, head, before, options.own, options.along?.(result, host.run)))
      ) {
        snapshot = null;
        if (round > 2) await sleep(Math.random() * Math.min(round * 5, 100));
        continue;
      }
      this.remember(host, snapshot);
      if (head !== null) await this.dispatch(host, before, options.own);
      return { result, host, before };
    }
  }

  private async load(runId: string, known: Snapshot | null, wanted: string[] | "whole"): Promise<Snapshot> {
    const { connection, keys, clock } = this.store;
    await this.store.checkFormat();
    const { snapshot, now, currentVersion } = await read(connection, keys, runId, known, wanted);
    clock.sync(now);
    this.currentVersion = currentVersion;
    if (snapshot) return snapshot;
    throw new InvoqError("not_found", `there is no run ${runId}; it may have passed its retention ("invoq runs list")`);
  }

  private async hostOf({ head, cells, whole }: Snapshot): Promise<Host> {
    const run = heads.decode(head);
    const edition = await this.store.catalogs.get(run.version ?? this.currentVersion);
    return new Host(run, new Cells(cells, whole), edition, this.store.clock.now());
  }

  /** On success, brings the snapshot up to the new revision. */
  private async commit(
    host: Host,
    snapshot: Snapshot,
    head: string,
    before: Before,
    own?: number,
    along?: Along,
  ): Promise<boolean> {
    const { connection, keys } = this.store;
    const { guards = [], commands = [] } = along ?? {};
    const outcome = await commit(connection, {
      key: keys.run(host.run.id),
      rev: snapshot.rev,
      token: randomUUID(),
      guards,
      commands: [...writesOf(keys, host, head, before, own), ...commands],
    });
    if (outcome === "refused") throw new Refused();
    if (outcome === "stale") return false;
    snapshot.rev++;
    snapshot.head = head;
    for (const [key, value] of host.cells.written) snapshot.cells.set(key, value);
    return true;
  }

  private remember({ run }: Host, snapshot: Snapshot): void {
    if (!run.tasks.some(({ kind }) => kind === "work")) return;
    const small = [...snapshot.cells].filter(([, value]) => (value?.length ?? 0) <= CACHED_CELL_BYTES).slice(-16);
    this.recent.set(run.id, { ...snapshot, cells: new Map(small), whole: false });
    for (const oldest of this.recent.keys()) {
      if (this.recent.size <= CACHED_RUNS) break;
      this.recent.delete(oldest);
    }
  }

  /** The commit stands whatever happens here: the run's own job, or else the sweep, adds what is missing. */
  private async dispatch(host: Host, before: Before, own?: number): Promise<void> {
    const { jobs } = this.store;
    const added = host.run.tasks.filter(({ id }) => !before.tasks.some((was) => was.id === id));
    try {
      // Add before removing, or the parent would wake for nothing.
      await this.addJobs(host, added);
      await Promise.all(retiredJobs(host.run, before, own).map((job) => jobs.remove(job)));
    } catch (error) {
      this.store.warn(error);
    }
  }

  /**
   * A task may have come and gone while this process stood still. Its job would find that out when it is delivered,
   * but a delayed one could sleep for a year first, so the record is read again for those.
   */
  async addJobs(host: Host, tasks: Task[]): Promise<void> {
    const { jobs } = this.store;
    const plans = tasks.map((task) => taskJob(host, task));
    await Promise.all(plans.map((plan) => jobs.add(plan)));
    const delayed = plans.filter(({ delayMs }) => delayMs > 0);
    if (delayed.length === 0) return;
    const run = await readHead(this.store, host.run.id);
    const wanted = new Set(run?.tasks.map(({ id }) => jobIdOf(run.id, id)));
    await Promise.all(delayed.filter(({ id }) => !wanted.has(id)).map((plan) => jobs.remove(plan)));
  }

  /** Adds whichever of the run's jobs are missing. */
  async repair(runId: string): Promise<Host> {
    const host = await this.change(runId, (host) => host);
    const { run } = host;
    if (run.status === "pending" || (run.item && run.endedAt === null)) await this.store.jobs.add(runJob(host));
    await this.addJobs(host, run.tasks);
    return host;
  }
}

/** Null when the transition changed nothing but the clock. */
function changedHead({ run, cells, trace, audit }: Host, snapshot: Snapshot): string | null {
  const head = JSON.stringify(run);
  if (cells.written.size + trace.length + audit.length > 0) return head;
  const timeless = (json: string): string => json.replace(/"now":\d+/, "");
  return timeless(head) === timeless(snapshot.head) ? null : head;
}

/** What a change means for other runs. The commit has put it on an agenda, so the sweep does whatever fails here. */
async function followUp(store: Store, { run }: Host, before: Before): Promise<void> {
  const lines = linesMoved(before.tickets, run.tickets).map((line) => serveLine(store, line));
  // Whoever has just decided an item must not find its step still parked.
  const unparked =
    run.item && before.standing === "parked" && !run.parked ? [syncTally(store, fanLineOf(run.item))] : [];
  await Promise.all([...lines, ...unparked]).catch(store.warn);
}
