import { decompress } from "../../src/store/compression.js";

/** Changes the text of a run's head behind invoq's back. */
export async function rewriteHead(world, runId, change) {
  const key = `${world.prefix}:run:${runId}`;
  await world.redis.hset(key, "head", change(decompress(await world.redis.hget(key, "head"))));
}
