// One worker process: invoq's, or a baseline's.
import { reportStatus } from "./status.js";
import { CODE, HANDLERS } from "./workloads.js";

const { baseline, scenarios, ...options } = JSON.parse(process.argv[2]);
if (baseline) await (await import("./baselines.js")).startBaseline(baseline, options);
else {
  const [{ createWorker }, { pino }] = await Promise.all([import("invoq"), import("pino")]);
  const more = scenarios ? (await import("./scenarios.js")).SCENARIOS : [];
  // Some of those fail on purpose.
  const logger = pino({ level: scenarios ? "error" : "warn" });
  await createWorker({ ...options, handlers: [...HANDLERS, ...CODE, ...more], logger });
}

reportStatus();
