// All that invoq needs of a database: one atomic write, a few reads, a job queue, channels and a clock. `redis/` and
// `memory/` each provide that, and `operations/` builds the use cases on it, once for both.
import { LRUCache } from "lru-cache";
import { InvoqError } from "../errors.js";
import type { CatalogVersion } from "../run/catalog.js";
import type { Notice } from "../run/documents/notices.js";
import type { Run } from "../run/run.js";
import { Coalescer, Mutexes, type Clock } from "../util/timing.js";
import { PLAIN, Stored, type Codec } from "./codec.js";
import type { Finding } from "./finding.js";
import type { Guard } from "./guard.js";
import { Ids } from "./ids.js";
import type { JobChanges, JobQueue } from "./job-queue.js";
import { FORMAT, type Keys } from "./keys.js";
import type { HeadLog, Snapshot } from "./record/snapshot.js";
import { Replies } from "./replies.js";

export type { Finding, Guard };

export type Argument = string | number;

/** In Redis's words, but for `ZREM_UNLESS key member other`, which spares the member while `other` has any. */
export type Write = [
  name:
    | "SET"
    | "UNLINK"
    | "PERSIST"
    | "PEXPIRE"
    | "PEXPIREAT"
    | "HSET"
    | "HDEL"
    | "HINCRBY"
    | "RPUSH"
    | "LINSERT"
    | "LREM"
    | "SADD"
    | "SREM"
    | "ZADD"
    | "ZREM"
    | "ZREM_UNLESS"
    | "ZREMRANGEBYSCORE"
    | "XADD"
    | "XDEL"
    | "XTRIM"
    | "PUBLISH",
  key: string,
  ...rest: Argument[],
];

export interface Commit {
  /**
   * Makes it a compare-and-set on a run's record. `from` is empty for a new run. `to` is unique rather than counted, so
   * that a commit which is sent again knows itself, and no replica can seem to be at the same revision.
   */
  revision?: { key: string; from: string; to: string };
  guards?: Guard[];
  writes: Write[];
  jobs?: JobChanges | undefined;
}

/** `stale`: the record is at another revision. `refused`: a guard does not hold. */
export type CommitOutcome = "committed" | "stale" | "refused";

export interface CachedRun {
  /** The head, parsed already. Whoever changes it takes the run out of the cache first. */
  run?: Run | undefined;
  snapshot: Snapshot;
  catalogVersion: CatalogVersion;
}

/** Which fields of a hash to read: those without a colon, those of these tables, and the `wanted`. */
export interface Outline {
  tables: string[];
  wanted: string[];
  /** The others too, if together they are no larger. */
  mostBytes: number;
}

/** The values that were asked for. Of a record whose revision is marked `SMALL`, all of its fields and its trace instead. */
export type RecordRead = { current: string | null } & (
  | { values: (string | null)[] }
  | { fields: Map<string, string | undefined>; trace: string[] }
);

export interface Page {
  limit: number;
  /** The last member of the page before. */
  after?: string | undefined;
  /** Its score, for when it has left the wider index too. */
  afterScore?: number | undefined;
}

export interface Index {
  key: string;
  /** A wider index with the same scores, where a member that has left this one can still be placed. */
  wider?: string;
  newestFirst?: boolean;
  /** Only the members with these scores, and those between. */
  min?: number | undefined;
  max?: number | undefined;
}

/** A call that asks to be let through the limits of an agent or a handler. */
export interface AdmissionRequest {
  limiter: string;
  call: string;
  /** When its slot lapses, if nothing gives it up. */
  until: number;
  concurrency?: number | undefined;
  rate?: { max: number; per: number } | undefined;
  lease: Guard;
}

/** Called with a message, or with null after a reconnection, when messages may have been missed. */
export type Listener = (message: string | null) => void;
/** `notice_id` is the same when a notice is delivered again. */
export type DeliveredNotice = Notice & { notice_id: string };

const names = new Stored<string[]>();

export interface Subscriber {
  /** Gives the current notice five seconds to finish, so a handler should not await this. The rest go to the group. */
  close(): Promise<void>;
}

/** Redis has lost commits of this process. These are the times of the last that it has kept, or 0, and of the last of all. */
export interface Loss {
  kept: number;
  acknowledged: number;
  noticedAt: number;
}

/** One namespace. */
export abstract class RunStore {
  /** The one clock that all workers share. No machine's wall clock decides a deadline. */
  abstract readonly clock: Clock;
  abstract readonly jobs: JobQueue;
  abstract readonly isClosed: boolean;

  /** All of the writes, or none. */
  abstract commit(commit: Commit): Promise<CommitOutcome>;
  abstract increment(key: string): Promise<number>;
  /**
   * The reads of `record/`. They set the clock and `paused`, and give the current catalog version.
   * @param known If the record is still at this revision, the second of the fields is left out, and it is not read whole.
   */
  abstract readFields(runId: string, fields: string[], known?: string): Promise<RecordRead>;
  /** Names every field. */
  abstract readOutline(
    key: string,
    outline: Outline,
  ): Promise<{ current: string | null; fields: Map<string, string | undefined> }>;

  /** It also sets the clock. */
  abstract get(key: string): Promise<string | null>;
  abstract fields(key: string, names: string[]): Promise<(string | null)[]>;
  abstract hash(key: string): Promise<Record<string, string>>;
  abstract list(key: string, from: number): Promise<string[]>;
  abstract members(key: string): Promise<string[]>;
  /** Of a stream, oldest first. `from` is a time or an id; after "(", that id is left out. */
  abstract entries(key: string, from: string, limit: number): Promise<[id: string, value: string][]>;
  abstract lastEntryId(key: string): Promise<string | null>;

  abstract score(key: string, member: string): Promise<number | null>;
  abstract count(key: string, minScore?: number, maxScore?: number): Promise<number>;
  /** Null if there is no `after` to go on from. */
  abstract page(index: Index, page: Page): Promise<string[] | null>;
  /** In alphabetical order. */
  abstract startingWith(key: string, prefix: string, page: Page): Promise<string[]>;
  abstract countStartingWith(key: string, prefix: string): Promise<number>;
  /** The members whose time has come. Each comes round again after the lease, unless its taker has dealt with it. */
  abstract takeDue(key: string, limit: number, leaseMs: number): Promise<string[]>;

  /** The waiters that are within a semaphore's limit and have not been told. With none, it leaves `keys.semaphores`. */
  abstract waitersDue(semaphore: string): Promise<string[]>;
  /** The status that an operator has given the agent, or how long to wait. 0 has taken a slot. */
  abstract admit(request: AdmissionRequest): Promise<string | number>;

  /** Resolves, with the way to stop listening, once no message can be missed. */
  abstract listen(channel: string, listener: Listener): Promise<() => void>;
  /** Each group gets each notice at least once. @param sinceMs Where the group starts, if it is new. */
  abstract subscribe(
    group: string,
    handle: (notice: DeliveredNotice) => unknown,
    onError: (error: unknown) => void,
    sinceMs?: number,
  ): Subscriber;

  /** These two answer once `replicas` replicas have what they have read. Null is what a failover has lost. */
  abstract getReplicated(key: string): Promise<string | null>;
  abstract replicatedFields(key: string, names: string[]): Promise<(string | null)[]>;
  /** What is wrong with the database itself. */
  abstract check(): Promise<Finding[]>;
  abstract close(): Promise<void>;

  ids = new Ids();
  codec: Codec = PLAIN;
  /** Hears of failures that something else will make good. */
  warn: (error: unknown) => void = () => undefined;
  /** The commit that reveals a loss waits for this. */
  onLoss: (loss: Loss) => Promise<void> | undefined = () => undefined;
  /** As the latest commit has heard: when any process last noticed one, and until when lost effects are kept. */
  readonly lastLoss = { noticedAt: -Infinity, recallUntil: -Infinity };
  /** Set where time is simulated. It lets as much pass as it takes for the run to be ready. */
  passTimeUntil?: (runId: string, isReady: (run: Run) => boolean, signal?: AbortSignal) => Promise<void>;

  /** The runs that this process has just moved on. Their next step mostly comes here too, and then needs no read. */
  readonly cachedRuns = new LRUCache<string, CachedRun>({ max: 1000 });
  /** The large heads that this process has seen last, from which deltas lead to the latest. */
  readonly largeHeads = new LRUCache<string, HeadLog>({
    maxSize: 32 * 2 ** 20,
    sizeCalculation: ({ head }) => head.length,
  });
  /** How often `cachedRuns` has been invalidated, so that a change can tell whether it happened meanwhile. */
  invalidations = 0;
  /** A version never changes, so each is read once. */
  readonly cachedCatalogs = new LRUCache<string, Promise<CatalogVersion>>({ max: 32 });
  /** By run. Changes from this process go one after another, rather than lose the compare-and-set to each other. */
  readonly updating = new Mutexes();
  /** The waiters that this process is giving their slots. */
  readonly granting = new Set<string>();
  readonly replies: Replies = new Replies(this);
  readonly coalescer = new Coalescer();
  /** The workflows that were paused when this process last heard. */
  paused: string[] = [];
  /** Once set, no migration is rebuilding the indexes. */
  isReindexed = false;
  private formatChecked = false;

  /** @param retentionMs A worker's, for the runs that it closes. */
  constructor(
    readonly keys: Keys,
    readonly replicas = 0,
    readonly retentionMs?: number,
  ) {}

  get namespace(): string {
    return this.keys.namespace;
  }

  /** @param stored The value of `keys.paused`. */
  setPaused(stored: string | null): void {
    this.paused = stored === null ? [] : names.parse(stored);
  }

  /** For a worker that starts. It waits a bounded time for the database, and says how that is set up. */
  open(): Promise<Finding[]> {
    return Promise.resolve([]);
  }

  isConnected(): boolean {
    return true;
  }

  async field(key: string, name: string): Promise<string | null> {
    return (await this.fields(key, [name]))[0] ?? null;
  }

  async now(): Promise<number> {
    await this.get(this.keys.format);
    return this.clock.now();
  }

  /** Refuses data that a later release wrote. */
  async checkFormat(): Promise<void> {
    if (this.formatChecked) return;
    const format = await this.get(this.keys.format);
    if (format !== null && !(Number(format) <= FORMAT)) {
      const found = `namespace '${this.keys.namespace}' is stored in format ${format}`;
      throw new InvoqError(
        "incompatible",
        `${found}, and this release of invoq reads up to format ${FORMAT}; upgrade invoq`,
      );
    }
    this.formatChecked = true;
  }
}
