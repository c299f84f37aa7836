// Sends the commits of one turn of the event loop as one request. Each is still made or refused by itself.
import { setImmediate } from "node:timers";
import { pack } from "msgpackr";
import { LEFTOVER_MS } from "../job-queue.js";
import type { Commit, Outcome, RunStore } from "../run-store.js";
import { COMMIT, eagerQueueOf, pushCommit, RESTRICTED } from "./commit-script.js";
import type { Connection } from "./connection.js";
import { Stamps, type Stamp } from "./stamps.js";

/** Redis does nothing else meanwhile. A worker's are fewer, so that Redis makes some while the worker makes the next. */
const MOST_COMMITS = { producer: 200, worker: 32 };
const MOST_CHARS = 1024 * 1024;

interface Batch {
  args: string[];
  chars: number;
  commits: Commit[];
  outcomes: Promise<string[]>;
  resolve: (outcomes: Promise<string[]>) => void;
}

type Store = Pick<RunStore, "keys" | "ids" | "clock" | "lastLoss" | "cachedRuns" | "onLoss">;

export class Commits {
  private readonly stamps: Stamps;
  private batch: Batch | undefined;

  /** @param onRestricted Hears of a queue that takes no eager jobs. */
  constructor(
    private readonly store: Store,
    private readonly connection: Connection,
    private readonly onRestricted: (queue: string) => void,
  ) {
    this.stamps = new Stamps(store.ids);
  }

  async make(commit: Commit): Promise<Outcome> {
    // A full Redis takes all of a request that begins by removing.
    const goesAlone = commit.writes[0]?.[0] !== "HSET";
    if (goesAlone) this.flush();
    const batch = (this.batch ??= this.begin());
    const [at, from] = [batch.commits.push(commit) - 1, batch.args.length];
    pushCommit(batch.args, commit);
    for (let next = from; next < batch.args.length; next++) batch.chars += batch.args[next]?.length ?? 0;
    if (goesAlone || at + 1 >= MOST_COMMITS[this.connection.role] || batch.chars > MOST_CHARS) this.flush();

    const outcome = (await batch.outcomes)[at];
    if (outcome === "committed" || outcome === "stale" || outcome === "refused") return outcome;
    if (outcome !== RESTRICTED) throw this.connection.explained(new Error(outcome));
    this.onRestricted(eagerQueueOf(commit));
    return "stale";
  }

  private begin(): Batch {
    setImmediate(this.flush);
    let resolve: Batch["resolve"] = () => undefined;
    const outcomes = new Promise<string[]>((given) => (resolve = given));
    return { args: [], chars: 0, commits: [], outcomes, resolve };
  }

  private readonly flush = (): void => {
    this.batch?.resolve(this.send(this.batch));
    this.batch = undefined;
  };

  private async send({ args, commits }: Batch): Promise<string[]> {
    const { keys, clock } = this.store;
    const now = clock.now();
    const stamp = this.stamps.next(
      now,
      commits.some(({ writes }) => writes.some(([name]) => name !== "PUBLISH")),
    );
    // BullMQ goes by the wall clocks of its workers.
    const shared = [
      stamp.process,
      stamp.acknowledged,
      stamp.own,
      `${keys.queues}:`,
      Date.now(),
      keys.leftovers,
      now + LEFTOVER_MS,
    ];
    const [stamps, outcomes] = await this.connection.run(COMMIT, keys.commits, [pack(shared.map(String).concat(args))]);
    await this.heed(stamp, ...stamps);
    if (outcomes.includes("committed")) this.stamps.acknowledge(stamp);
    return outcomes;
  }

  private async heed(stamp: Stamp, stored: number, noticedAt: number, recallUntil: number): Promise<void> {
    const { store } = this;
    const { lastLoss } = store;
    lastLoss.noticedAt = Math.max(lastLoss.noticedAt, noticedAt);
    lastLoss.recallUntil = Math.max(lastLoss.recallUntil, recallUntil);
    if (!this.stamps.revealsLoss(stamp, stored)) return;
    lastLoss.noticedAt = store.clock.now();
    store.cachedRuns.clear();
    await store.onLoss({ kept: Math.floor(stored), acknowledged: stamp.acknowledged, noticedAt: lastLoss.noticedAt });
  }
}
