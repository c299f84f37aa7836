// Redis replicates in the background, so a failover can lose what it has acknowledged. This waits for the replicas.
import { z } from "zod";
import { InvoqError } from "../errors.js";
import type { Run } from "../host/run.js";
import { Connection, type RedisTarget } from "./connection.js";
import type { Keys } from "./keys.js";
import { text } from "./scripts.js";
import { heads } from "./snapshot.js";

const WAIT_MS = 2000;

interface Round {
  runIds: string[];
  heads: Promise<(string | null)[]>;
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

  /** The run as enough replicas have it. Null if a failover has lost it. Callers share a WAIT where they can. */
  async confirmed(runId: string): Promise<Run | null> {
    const round = (this.next ??= this.newRound());
    const index = round.runIds.push(runId) - 1;
    const head = (await round.heads)[index];
    return head ? heads.decode(head) : null;
  }

  private newRound(): Round {
    const runIds: string[] = [];
    const read = this.underWay.then(() => {
      this.next = undefined;
      return this.readAndWait(runIds);
    });
    this.underWay = read.catch(() => undefined);
    return { runIds, heads: read };
  }

  // WAIT covers only what precedes this connection's own last write. One pipeline keeps it all on one server.
  private async readAndWait(runIds: string[]): Promise<(string | null)[]> {
    const connection = (this.connection ??= new Connection(this.target, "producer"));
    const replies = await connection.use(async (redis) => {
      const pipeline = redis.pipeline();
      for (const id of runIds) pipeline.hget(this.keys.run(id), "head");
      const results = await pipeline.set(this.keys.fence, "", "PX", WAIT_MS).wait(this.wanted, WAIT_MS).exec();
      return (results ?? []).map(([error, reply]) => {
        if (error) throw error;
        return reply;
      });
    });
    const answered = z.number().parse(replies.at(-1));
    if (answered >= this.wanted) return z.array(text).parse(replies.slice(0, runIds.length));
    const shortfall = `${answered} of ${this.wanted} replicas of Redis at ${connection.address} have confirmed the write`;
    throw new InvoqError(
      "unavailable",
      `${shortfall}, which may still take effect; check the replicas, then send it again with the same id`,
    );
  }

  close(): void {
    this.connection?.close();
  }
}
