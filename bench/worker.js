// One worker process: invoq's, or a baseline's.
import { reportStatus } from "./status.js";
import { CODE, HANDLERS } from "./workloads.js";

const { baseline, ...options } = JSON.parse(process.argv[2]);
if (baseline) await (await import("./baselines.js")).startBaseline(baseline, options);
else {
  const [{ createWorker }, { pino }] = await Promise.all([import("invoq"), import("pino")]);
  await createWorker({ ...options, handlers: [...HANDLERS, ...CODE], logger: pino({ level: "warn" }) });
}

reportStatus();
