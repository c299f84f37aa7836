// The store in memory, with a clock that its owner moves.
import { DEFAULT_NAMESPACE, Keys } from "../keys.js";
import { CLOSED } from "../marks.js";
import {
  notices,
  RunStore,
  type AdmissionRequest,
  type Commit,
  type DeliveredNotice,
  type Finding,
  type Index,
  type Listener,
  type Outline,
  type Page,
  type Subscriber,
} from "../run-store.js";
import { MemoryAdmission } from "./admission.js";
import { SimulatedClock } from "./clock.js";
import { MemoryJobs } from "./jobs.js";
import { Keyspace } from "./keyspace.js";
import { MemoryQueue } from "./queue.js";

const done = <Value>(value: Value): Promise<Value> => Promise.resolve(value);

export class MemoryStore extends RunStore {
  readonly clock: SimulatedClock;
  readonly jobs: MemoryQueue;
  readonly isClosed = false;
  private readonly keyspace: Keyspace;
  private readonly admission: MemoryAdmission;
  private readonly listeners = new Map<string, Set<Listener>>();
  /** By subscribers' group: the last notice that it was given, and those that it has to be given again. */
  private readonly groups = new Map<string, { last: string; failed: [string, string][] }>();

  constructor(now: number) {
    super(new Keys(DEFAULT_NAMESPACE));
    this.clock = new SimulatedClock(now);
    this.keyspace = new Keyspace(this.clock, (channel, message) => {
      for (const listener of this.listeners.get(channel) ?? []) void done(message).then(listener);
    });
    this.jobs = new MemoryQueue(new MemoryJobs(this.clock, this.keyspace));
    this.admission = new MemoryAdmission(this.keys, this.keyspace, this.jobs.shared);
  }

  /** When a run's next deadline comes, or a step has to hear of its items. Infinity if never. */
  get nextDue(): number {
    const scores = [this.keys.due, this.keys.changedCounts].flatMap((key) => [...this.keyspace.fields(key).values()]);
    return scores.reduce((first, score) => Math.min(first, Number(score)), Infinity);
  }

  commit({ revision, guards = [], writes, job }: Commit): Promise<"committed" | "stale" | "refused"> {
    const { keyspace, keys } = this;
    const stored = revision && (keyspace.fields(revision.key).get("rev") ?? "");
    if (revision && stored !== revision.from) return done(stored === revision.to ? "committed" : "stale");
    if (!guards.every((guard) => keyspace.holds(guard))) return done("refused");
    for (const write of writes) keyspace.write(write);
    if (writes.some(([, key]) => key === keys.feed)) keyspace.write(["PUBLISH", keys.feed, ""]);
    for (const [, key] of writes) if (key.endsWith(":line")) this.admission.wakeFirstIn(key);
    if (job) this.jobs.shared.add(job);
    this.jobs.shared.noteChange();
    return done("committed");
  }

  increment(key: string): Promise<number> {
    this.keyspace.write(["HINCRBY", key, "", 1]);
    return this.get(key).then(Number);
  }

  async readFields(key: string, names: string[]): ReturnType<RunStore["readFields"]> {
    const current = await this.readSettings();
    const fields = this.keyspace.fields(key);
    return { current, values: names.map((name) => fields.get(name) ?? null) };
  }

  async readOutline(key: string, { tables, wanted, mostBytes }: Outline): ReturnType<RunStore["readOutline"]> {
    const current = await this.readSettings();
    const fields = new Map<string, string | undefined>(this.keyspace.fields(key));
    const others = [...fields].filter(
      ([name]) => name.includes(":") && !wanted.includes(name) && !tables.includes(name.split(":")[0] ?? ""),
    );
    if (others.reduce((sum, [, value = ""]) => sum + value.length, 0) > mostBytes)
      for (const [name] of others) fields.set(name, undefined);
    return { current, fields };
  }

  private readSettings(): Promise<string | null> {
    this.setPaused(this.keyspace.fields(this.keys.paused).get("") ?? null);
    return this.get(this.keys.current);
  }

  get(key: string): Promise<string | null> {
    return this.field(key, "");
  }

  getReplicated(key: string, field = ""): Promise<string | null> {
    return this.field(key, field);
  }

  field(key: string, name: string): Promise<string | null> {
    return done(this.keyspace.fields(key).get(name) ?? null);
  }

  hash(key: string): Promise<Record<string, string>> {
    return done(Object.fromEntries(this.keyspace.fields(key)));
  }

  list(key: string, from: number): Promise<string[]> {
    return done(this.keyspace.list(key).slice(from));
  }

  members(key: string): Promise<string[]> {
    return done([...this.keyspace.fields(key).keys()]);
  }

  entries(key: string, from: string, limit: number): Promise<[string, string][]> {
    return done(this.entriesFrom(key, from).slice(0, limit));
  }

  async lastEntryId(key: string): Promise<string | null> {
    return (await this.members(key)).at(-1) ?? null;
  }

  private entriesFrom(key: string, from: string): [string, string][] {
    const [ms = 0, sequence = 0] = from.replace("(", "").split("-").map(Number);
    const first = sequence + Number(from.startsWith("("));
    return [...this.keyspace.fields(key)].filter(
      ([id]) => (parseInt(id) - ms || Number(id.split("-")[1]) - first) >= 0,
    );
  }

  async score(key: string, member: string): Promise<number | null> {
    const score = await this.field(key, member);
    return score === null ? null : Number(score);
  }

  count(key: string, minScore = -Infinity, maxScore = Infinity): Promise<number> {
    const scores = [...this.keyspace.fields(key).values()].map(Number);
    return done(scores.filter((score) => score >= minScore && score <= maxScore).length);
  }

  page(index: Index, { limit, after, afterScore }: Page): Promise<string[] | null> {
    const { key, wider = key, newestFirst, min = -Infinity, max = Infinity } = index;
    const all = this.keyspace.sorted(key, Infinity, wider);
    if (newestFirst) all.reverse();
    if (after && !all.includes(after)) {
      if (afterScore === undefined) return done(null);
      const bound = newestFirst ? { max: Math.min(max, afterScore - 1) } : { min: Math.max(min, afterScore + 1) };
      return this.page({ ...index, ...bound }, { limit });
    }
    const scores = this.keyspace.fields(key);
    const isIn = (member: string): boolean => Number(scores.get(member)) >= min && Number(scores.get(member)) <= max;
    const rest = all.slice(after ? all.indexOf(after) + 1 : 0);
    return done(rest.filter(isIn).slice(0, limit));
  }

  async startingWith(key: string, prefix: string, { limit, after = "" }: Page): Promise<string[]> {
    const members = (await this.members(key)).filter((member) => member.startsWith(prefix) && member > after);
    return members.sort().slice(0, limit);
  }

  async countStartingWith(key: string, prefix: string): Promise<number> {
    return (await this.startingWith(key, prefix, { limit: Infinity })).length;
  }

  takeDue(key: string, limit: number, leaseMs: number): Promise<string[]> {
    const due = this.keyspace.sorted(key, this.clock.now()).slice(0, limit);
    for (const member of due) this.keyspace.write(["ZADD", key, this.clock.now() + leaseMs, member]);
    return done(due);
  }

  waitersDue(semaphore: string): Promise<string[]> {
    const { keyspace, keys } = this;
    const waiters = keyspace.list(keys.waiters(semaphore));
    const granted = keyspace.fields(keys.granted(semaphore));
    const front = granted.has(CLOSED) ? [] : waiters.slice(0, parseInt(waiters[0] ?? "0"));
    const due = front.filter((waiter, position) => position < parseInt(waiter) && !granted.has(waiter));
    if (due.length === 0) keyspace.write(["ZREM", keys.semaphores, semaphore]);
    return done(due);
  }

  admit(request: AdmissionRequest): Promise<string | number> {
    return done(this.admission.admit(request));
  }

  listen(channel: string, listener: Listener): Promise<() => void> {
    const listeners = this.listeners.get(channel) ?? new Set();
    this.listeners.set(channel, listeners.add(listener));
    return done(() => void listeners.delete(listener));
  }

  /** A notice whose handler throws comes again with the next. */
  subscribe(name: string, handle: (notice: DeliveredNotice) => unknown, onError: (error: unknown) => void): Subscriber {
    const group = this.groups.get(name) ?? { last: "0-0", failed: [] };
    this.groups.set(name, group);
    const catchUp = async (): Promise<void> => {
      const fresh = this.entriesFrom(this.keys.feed, `(${group.last}`);
      group.last = fresh.at(-1)?.[0] ?? group.last;
      for (const [id, json] of [...group.failed.splice(0), ...fresh]) {
        try {
          await handle({ ...notices.decode(json), notice_id: id });
        } catch (error) {
          group.failed.push([id, json]);
          onError(error);
        }
      }
    };
    const read = (): void => void this.coalescer.run(`subscriber ${name}`, catchUp);
    const listening = this.listen(this.keys.feed, read);
    read();
    return { close: async () => (await listening)() };
  }

  check(): Promise<Finding[]> {
    return done([]);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}
