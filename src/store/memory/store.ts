// One process's way to a store in memory.
import { type Clock } from "../../util/timing.js";
import type { Finding } from "../finding.js";
import { SMALL } from "../marks.js";
import { notices } from "../notices.js";
import {
  RunStore,
  type AdmissionRequest,
  type Commit,
  type DeliveredNotice,
  type Index,
  type Listener,
  type Outline,
  type Page,
  type RecordRead,
  type Subscriber,
} from "../run-store.js";
import type { Send } from "./consumers.js";
import { MemoryQueue } from "./queue.js";
import type { MemoryServer } from "./server.js";

const atOnce: Send = (_, request) => new Promise((resolve) => resolve(request()));

export class MemoryStore extends RunStore {
  readonly jobs: MemoryQueue;
  readonly isClosed = false;

  /** A simulator gives each process its own `send` and `clock`, by which it can hold it up or end it. */
  constructor(
    readonly server: MemoryServer,
    private readonly send = atOnce,
    readonly clock: Clock = server.clock,
    retentionMs?: number,
  ) {
    super(server.keys, 0, retentionMs);
    this.jobs = new MemoryQueue(server.jobs, send);
  }

  private read<Reply>(request: (server: MemoryServer) => Reply): Promise<Reply> {
    return this.send("read", () => request(this.server));
  }

  commit(commit: Commit): ReturnType<RunStore["commit"]> {
    return this.send("commit", () => this.server.commit(commit));
  }

  increment(key: string): Promise<number> {
    return this.send("increment", () => {
      this.server.keyspace.write(["HINCRBY", key, "", 1]);
      return Number(this.server.field(key));
    });
  }

  readFields(runId: string, names: string[], known?: string): Promise<RecordRead> {
    const [key, trace] = [this.keys.run(runId), this.keys.trace(runId)];
    return this.read((server) => {
      const [current, rev] = [this.readSettings(), server.field(key, "rev")];
      if (rev === known || !rev?.endsWith(SMALL))
        return { current, values: names.map((name) => server.field(key, name)) };
      return { current, fields: new Map(server.keyspace.fields(key)), trace: [...server.keyspace.list(trace)] };
    });
  }

  readOutline(key: string, outline: Outline): ReturnType<RunStore["readOutline"]> {
    return this.read((server) => ({ current: this.readSettings(), fields: server.outline(key, outline) }));
  }

  private readSettings(): string | null {
    this.setPaused(this.server.field(this.keys.paused));
    return this.server.field(this.keys.current);
  }

  get(key: string): Promise<string | null> {
    return this.field(key, "");
  }

  getReplicated(key: string): Promise<string | null> {
    return this.get(key);
  }

  fields(key: string, names: string[]): Promise<(string | null)[]> {
    return this.read((server) => names.map((name) => server.field(key, name)));
  }

  replicatedFields(key: string, names: string[]): Promise<(string | null)[]> {
    return this.fields(key, names);
  }

  hash(key: string): Promise<Record<string, string>> {
    return this.read(({ keyspace }) => Object.fromEntries(keyspace.fields(key)));
  }

  list(key: string, from: number): Promise<string[]> {
    return this.read(({ keyspace }) => keyspace.list(key).slice(from));
  }

  members(key: string): Promise<string[]> {
    return this.read((server) => server.members(key));
  }

  entries(key: string, from: string, limit: number): Promise<[string, string][]> {
    return this.read((server) => server.entries(key, from).slice(0, limit));
  }

  async lastEntryId(key: string): Promise<string | null> {
    return (await this.members(key)).at(-1) ?? null;
  }

  async score(key: string, member: string): Promise<number | null> {
    const score = await this.field(key, member);
    return score === null ? null : Number(score);
  }

  count(key: string, minScore = -Infinity, maxScore = Infinity): Promise<number> {
    return this.read((server) => server.count(key, minScore, maxScore));
  }

  page(index: Index, page: Page): Promise<string[] | null> {
    return this.read((server) => server.page(index, page));
  }

  async startingWith(key: string, prefix: string, { limit, after = "" }: Page): Promise<string[]> {
    const members = (await this.members(key)).filter((member) => member.startsWith(prefix) && member > after);
    return members.sort().slice(0, limit);
  }

  async countStartingWith(key: string, prefix: string): Promise<number> {
    return (await this.startingWith(key, prefix, { limit: Infinity })).length;
  }

  takeDue(key: string, limit: number, leaseMs: number): Promise<string[]> {
    return this.send("takeDue", () => this.server.takeDue(key, limit, leaseMs));
  }

  waitersDue(semaphore: string): Promise<string[]> {
    return this.read((server) => server.waitersDue(semaphore));
  }

  admit(request: AdmissionRequest): Promise<string | number> {
    return this.send("admit", () => this.server.admission.admit(request));
  }

  listen(channel: string, listener: Listener): Promise<() => void> {
    const listeners = this.server.listeners.get(channel) ?? new Set();
    const hear = (message: string): void =>
      void this.send("message", () => message).then(listener, () => listener(null));
    this.server.listeners.set(channel, listeners.add(hear));
    return Promise.resolve(() => void listeners.delete(hear));
  }

  /** A notice whose handler throws comes again with the next. */
  subscribe(name: string, handle: (notice: DeliveredNotice) => unknown, onError: (error: unknown) => void): Subscriber {
    const { server } = this;
    const group = server.groups.get(name) ?? { last: "0-0", failed: [] };
    server.groups.set(name, group);
    const catchUp = async (): Promise<void> => {
      const fresh = server.entries(this.keys.feed, `(${group.last}`);
      group.last = fresh.at(-1)?.[0] ?? group.last;
      for (const [id, json] of [...group.failed.splice(0), ...fresh]) {
        try {
          await handle({ ...notices.decode(this, json), notice_id: id });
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
    return Promise.resolve([]);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }
}
