// Redis replicates in the background, so a failover can lose what it has acknowledged. This waits for the replicas.
import { z } from "zod";
import { InvoqError } from "../../errors.js";
import { heads, type Run } from "../../run/run.js";
import type { Keys } from "../keys.js";
import { Connection, type RedisTarget } from "./connection.js";
import { text, type Command } from "./scripts.js";

const WAIT_MS = 2000;
const RECEIPT_MS = 30_000;

interface Round {
  reads: Command[];
  replies: Promise<(string | null)[]>;
}

export class Replicas {
  /** WAIT holds up its connection, so it has one to itself. */
  private connection: Connection | undefined;
  private underWay: Promise<unknown> = Promise.resolve();
  private next: Round | undefined;

  constructor(
    readonly wanted: number,
    private readonly target: RedisTarget,
    private readonly keys: Keys,
  ) {}

  /** A value as enough replicas have it. Null if a failover has lost it. Callers share a WAIT where they can. */
  async read(command: Command): Promise<string | null> {
    const round = (this.next ??= this.newRound());
    const index = round.reads.push(command) - 1;
    return (await round.replies)[index] ?? null;
  }

  /** For the commit that stores this revision. Later commits overwrite the revision itself. */
  receipt(rev: string): Command[] {
    return this.wanted > 0 ? [["SET", this.keys.receipt(rev), "", "PX", RECEIPT_MS]] : [];
  }

  /** Whether enough replicas have that commit. Without one, it waits until they have all that came before. */
  async have(rev: string | undefined): Promise<boolean> {
    if (this.wanted === 0) return true;
    return (await this.read(["get", this.keys.receipt(rev ?? "")])) !== null || rev === undefined;
  }

  async readRun(runId: string): Promise<Run | null> {
    const head = await this.read(["hget", this.keys.run(runId), "head"]);
    return head === null ? null : heads.decode(head);
  }

  private newRound(): Round {
    const reads: Command[] = [];
    const replies = this.underWay.then(() => {
      this.next = undefined;
      return this.readAndWait(reads);
    });
    this.underWay = replies.catch(() => undefined);
    return { reads, replies };
  }

  // WAIT covers only what precedes this connection's own last write. One pipeline keeps it all on one server.
  private async readAndWait(reads: Command[]): Promise<(string | null)[]> {
    const connection = (this.connection ??= new Connection(this.target, "producer"));
    const replies = await connection.use(async (redis) => {
      const pipeline = redis.pipeline();
      for (const [name, ...args] of reads) pipeline.call(name, args);
      const results = await pipeline.set(this.keys.fence, "", "PX", WAIT_MS).wait(this.wanted, WAIT_MS).exec();
      return (results ?? []).map(([error, reply]) => {
        if (error) throw error;
        return reply;
      });
    });
    const answered = z.number().parse(replies.at(-1));
    if (answered >= this.wanted) return z.array(text).parse(replies.slice(0, reads.length));
    const shortfall = `${answered} of ${this.wanted} replicas of Redis at ${connection.address} have confirmed the write`;
    throw new InvoqError(
      "unavailable",
      `${shortfall}, which may still take effect; check the replicas. A worker waits for them, and an enqueue or an event is safe to send again with the same id`,
    );
  }

  close(): void {
    this.connection?.close();
  }
}
