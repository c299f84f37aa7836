import { PLAIN } from "../../src/store/codec.js";
import { decodeHead } from "../../src/store/record/head-text.js";

/** Changes the text of a run's head behind invoq's back. */
export async function rewriteHead(world, runId, change) {
  const key = `${world.prefix}:run:${runId}`;
  await world.redis.hset(key, "head", change(decodeHead(PLAIN, await world.redis.hget(key, "head"))));
}
