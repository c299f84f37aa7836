// What a worker demands of Redis before it takes any work.
import type { Logger } from "pino";
import { InvoqError } from "../errors.js";
import type { Finding } from "../store/finding.js";
import type { Settings } from "./settings.js";

/** Refuses eviction, which drops runs and claims without a word, and warns of all else. */
export function vetRedis(findings: Finding[], log: Logger, { allowEviction }: Settings): void {
  const problems = findings.filter(({ severity }) => severity !== "ok");
  const eviction = problems.find(({ check }) => check === "eviction");
  if (eviction && !allowEviction) {
    const otherwise = "To accept the risk, pass --allow-eviction (allowEviction).";
    throw new InvoqError("incompatible", `${eviction.message}. ${eviction.fix ?? ""} ${otherwise}`);
  }
  for (const { check, message, fix } of problems) log.warn({ check, fix }, message);
}
