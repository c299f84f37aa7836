// A client that waits for results has one channel, on which the runs that it starts from then on announce that they
// have settled. So it need not subscribe to each, nor look whether it is too late. A closed run's record comes along.
import { LRUCache } from "lru-cache";
import { Stored } from "./codec.js";
import type { Ids } from "./ids.js";
import type { Keys } from "./keys.js";

/** @param fields All of the record's, in pairs, if they came along. */
export type ReplyListener = (fields?: string[]) => void;

export interface Following {
  stop: () => void;
  /** The run is known not to have settled so far. */
  isUnsettled: boolean;
}

interface Host {
  keys: Keys;
  ids: Ids;
  listen(channel: string, listener: (message: string | null) => void): Promise<unknown>;
}

const MOST_EXPECTED = 20_000;
/** Redis keeps a message until its listener has read it. */
const LARGEST_ANNOUNCED = 16 * 1024;

const replies = new Stored<[runId: string, ...fields: string[]]>();

export function replying(
  keys: Keys,
  replyTo: string,
  runId: string,
  fields: string[] = [],
): ["PUBLISH", string, string] {
  const fits = fields.reduce((sum, { length }) => sum + length, 0) <= LARGEST_ANNOUNCED;
  // The fields are encoded already.
  return ["PUBLISH", keys.replies(replyTo), JSON.stringify([runId, ...(fits ? fields : [])])];
}

export class Replies {
  private address: string | undefined;
  private isOpen = false;
  /** The runs that have this address, and whether they have yet to announce anything. */
  private readonly expected = new LRUCache<string, boolean>({ maxSize: MOST_EXPECTED, sizeCalculation: () => 1 });
  private readonly listeners = new Map<string, Set<ReplyListener>>();

  constructor(private readonly store: Host) {}

  /** For a run that is about to be made. Undefined until somebody has waited for one. */
  expect(runId: string): string | undefined {
    if (this.address) this.expected.set(runId, true);
    return this.address;
  }

  /** Undefined if the run is not known to announce anything here. */
  listen(runId: string, listener: ReplyListener): Following | undefined {
    if (!this.isOpen) this.open().catch(() => (this.isOpen = false));
    const isUnsettled = this.expected.get(runId);
    if (isUnsettled === undefined) return undefined;
    const listeners = this.listeners.get(runId) ?? new Set();
    this.listeners.set(runId, listeners.add(listener));
    const stop = (): void => {
      if (listeners.delete(listener) && listeners.size === 0) this.listeners.delete(runId);
    };
    return { stop, isUnsettled };
  }

  private async open(): Promise<void> {
    this.isOpen = true;
    const address = this.store.ids.token();
    await this.store.listen(this.store.keys.replies(address), (message) => this.hear(message));
    this.address = address;
  }

  private hear(message: string | null): void {
    if (message === null) return this.wakeAll();
    const [runId, ...fields] = replies.parse(message);
    const record = fields.length > 0 ? fields : undefined;
    if (record) this.expected.delete(runId);
    else this.expected.set(runId, false);
    for (const listener of this.listeners.get(runId) ?? []) listener(record);
  }

  /** Some may have been missed. */
  private wakeAll(): void {
    this.expected.clear();
    for (const listeners of this.listeners.values()) for (const listener of listeners) listener();
  }
}
