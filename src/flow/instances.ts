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
/** A replay this short costs less than a job. */
export const SHORT_HISTORY = 32;
/** Of their records, which have all that the functions can have been told. */
const MOST_LONG_BYTES = 128 * 2 ** 20;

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
  /** Those whose replay would be long stay here while their runs wait. */
  private readonly long = new LRUCache<string, Map<number, Kept>>({ max: 5000, maxSize: MOST_LONG_BYTES });
  private readonly overtaken = new LRUCache<string, true>({ max: 5000 });

  constructor(clock: Clock) {
    this.kept = new LRUCache({ max: 2000, ttl: KEPT_MS, ttlResolution: 0, perf: clock });
  }

  /** One that has been told nothing which the record lacks. A commit can be overtaken, and a failover can take one back. */
  find({ run, cells, commit: current }: RunContext, frame: CodeFrame): Instance | undefined {
    const { id, history } = frame;
    const kept = this.framesOf(run.id)?.get(id);
    if (!kept) return undefined;
    const { instance, told, commit, isAhead } = kept;
    const isRecorded = commit.isStored || commit === current;
    // Another worker has taken that turn, and its code may have lacked the patch.
    if (!isRecorded && history.seen >= instance.seen && instance.patches.used) return undefined;
    if (isRecorded) instance.recorded += instance.calls.splice(0).length;
    if (isAhead && !isRecorded) this.overtaken.set(run.id, true);
    if ((isAhead && !isRecorded) || instance.seen > history.outcomes || instance.recorded > history.calls)
      return undefined;
    return lastTold(cells, frame, instance) === told ? instance : undefined;
  }

  keep({ run, cells, commit }: RunContext, frame: CodeFrame, instance: Instance): void {
    const { id } = frame;
    const key = instance.seen === 0 ? origins.key(id) : flowOutcomes.key(stepKey(id, instance.seen - 1));
    const frames = this.framesOf(run.id) ?? new Map<number, Kept>();
    if (instance.seen > SHORT_HISTORY) this.long.set(run.id, frames, { size: run.bytes });
    this.kept.set(
      run.id,
      frames.set(id, { instance, told: lastTold(cells, frame, instance), commit, isAhead: cells.written.has(key) }),
    );
  }

  forget({ run }: RunContext, { id }: CodeFrame): void {
    this.framesOf(run.id)?.delete(id);
  }

  /** Whether somebody else's commit has cost this run an instance, as those of a sender of messages may keep doing. */
  wasOvertaken({ run }: RunContext): boolean {
    return this.overtaken.get(run.id) ?? false;
  }

  forgetIfParked({ run, now }: RunContext): void {
    const endsSoon = ({ kind, dueAt }: Task): boolean =>
      kind === "work" || (kind === "sleep" && (dueAt ?? now) < now + SHORT_SLEEP_MS);
    if (this.kept.size > 0 && !run.tasks.some(endsSoon)) this.kept.delete(run.id);
    if (run.engine.frames.length === 0) this.long.delete(run.id);
  }

  forgetStale(): void {
    this.kept.purgeStale();
  }

  private framesOf(runId: string): Map<number, Kept> | undefined {
    return this.kept.get(runId) ?? this.long.get(runId);
  }
}

function lastTold(cells: Cells, { id, startedAt }: CodeFrame, { seen }: Instance): string | null {
  return seen === 0 ? String(startedAt) : cells.read(flowOutcomes.key(stepKey(id, seen - 1)));
}
