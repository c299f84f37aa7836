// What a worker demands of Redis before it takes any work.
import type { Logger } from "pino";
import { InvoqError } from "../errors.js";
import { checkRedis, INFO_BARRED } from "../store/redis/server-facts.js";
import type { RedisStore } from "../store/redis/store.js";
import type { Settings } from "./settings.js";

/** Refuses eviction, which drops runs and claims without a word, and warns of all else. */
export async function vetRedis(
  store: RedisStore,
  log: Logger,
  { allowEviction }: Settings,
): Promise<{ barsInfo: boolean }> {
  const problems = (await checkRedis(store.connection, store.replicas)).filter(({ severity }) => severity !== "ok");
  const eviction = problems.find(({ check }) => check === "eviction");
  if (eviction && !allowEviction) {
    const otherwise = "To accept the risk, pass --allow-eviction (allowEviction).";
    throw new InvoqError("incompatible", `${eviction.message}. ${eviction.fix ?? ""} ${otherwise}`);
  }
  for (const { check, message, fix } of problems) log.warn({ check, fix }, message);
  return { barsInfo: problems.includes(INFO_BARRED) };
}
