import { createHash } from "node:crypto";
import { z } from "zod";
import { messageOf } from "../../errors.js";
import type { Connection } from "./connection.js";

export type Argument = string | number;
/** A Redis command, its key, and the rest of its arguments. */
export type Command = [name: string, key: string, ...rest: Argument[]];

/** A Lua script. Its one declared key routes it; every key that it touches has the same hash tag. */
export class Script<Reply> {
  private readonly sha: string;

  constructor(
    private readonly reply: z.ZodType<Reply>,
    private readonly source: string,
  ) {
    this.sha = createHash("sha1").update(source).digest("hex");
  }

  async run(connection: Connection, key: string, args: Argument[]): Promise<Reply> {
    const reply = await connection.use(async (redis) => {
      try {
        return await redis.call("evalsha", [this.sha, 1, key, ...args]);
      } catch (error) {
        if (!messageOf(error).startsWith("NOSCRIPT")) throw error;
        return redis.call("eval", [this.source, 1, key, ...args]);
      }
    });
    return this.reply.parse(reply);
  }
}

/** Defines `now`, in milliseconds on Redis's clock: the one clock that all workers share. */
export const NOW = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

export const text = z.string().nullable();
