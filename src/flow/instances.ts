// The instances that a worker keeps between a run's steps. They are only a cache: without one, the function is replayed.
import { LRUCache } from "lru-cache";
import { Cells } from "../engine/cells.js";
import { flowOutcomes, origins } from "../engine/history.js";
import { stepKey, type CodeFrame } from "../engine/state.js";
import type { RunContext } from "../run/context.js";
import type { Task } from "../run/tasks/task.js";
import type { Clock } from "../util/timing.js";
import type { Instance } from "./instance.js";

/** For a run that has gone on with another worker. */
const KEPT_MS = 10_000;
const SHORT_SLEEP_MS = 1000;

interface Kept {
  instance: Instance;
  /** What it was last told, as that is stored. */
  told: string | null;
  /** The commit that has its latest calls, and whether what it was last told is in that too. */
  commit: RunContext["commit"];
  isAhead: boolean;
}

export class Instances {
  /** By run, and by frame. */
  private readonly kept: LRUCache<string, Map<number, Kept>>;

  constructor(clock: Clock) {
    this.kept = new LRUCache({ max: 2000, ttl: KEPT_MS, ttlResolution: 0, perf: clock });
  }

  /** One that has been told nothing which the record lacks. A commit can be overtaken, and a failover can take one back. */
  find({ run, cells, commit: current }: RunContext, frame: CodeFrame): Instance | undefined {
    const { id, history } = frame;
    const kept = this.kept.get(run.id)?.get(id);
    if (!kept) return undefined;
    const { instance, told, commit, isAhead } = kept;
    const isRecorded = commit.isStored || commit === current;
    if (isRecorded) instance.recorded += instance.calls.splice(0).length;
    if ((isAhead && !isRecorded) || instance.seen > history.outcomes || instance.recorded > history.calls)
      return undefined;
    return lastTold(cells, frame, instance) === told ? instance : undefined;
  }

  keep({ run, cells, commit }: RunContext, frame: CodeFrame, instance: Instance): void {
    const { id } = frame;
    const key = instance.seen === 0 ? origins.key(id) : flowOutcomes.key(stepKey(id, instance.seen - 1));
    const frames = this.kept.get(run.id) ?? new Map<number, Kept>();
    this.kept.set(
      run.id,
      frames.set(id, { instance, told: lastTold(cells, frame, instance), commit, isAhead: cells.written.has(key) }),
    );
  }

  forget({ run }: RunContext, { id }: CodeFrame): void {
    this.kept.get(run.id)?.delete(id);
  }

  forgetIfParked({ run, now }: RunContext): void {
    const endsSoon = ({ kind, dueAt }: Task): boolean =>
      kind === "work" || (kind === "sleep" && (dueAt ?? now) < now + SHORT_SLEEP_MS);
    if (this.kept.size > 0 && !run.tasks.some(endsSoon)) this.kept.delete(run.id);
  }

  forgetStale(): void {
    this.kept.purgeStale();
  }
}

function lastTold(cells: Cells, { id, startedAt }: CodeFrame, { seen }: Instance): string | null {
  return seen === 0 ? String(startedAt) : cells.read(flowOutcomes.key(stepKey(id, seen - 1)));
}
