// One worker process: invoq's, or a baseline's.
import { CODE, counters, HANDLERS } from "./workloads.js";

const { baseline, ...options } = JSON.parse(process.argv[2]);
if (baseline) await (await import("./baselines.js")).startBaseline(baseline, options);
else {
  const [{ createWorker }, { pino }] = await Promise.all([import("invoq"), import("pino")]);
  await createWorker({ ...options, handlers: [...HANDLERS, ...CODE], logger: pino({ level: "warn" }) });
}

for (const event of ["disconnect", "SIGTERM"]) process.on(event, () => process.exit());
process.on("message", () => {
  const { user, system } = process.cpuUsage();
  process.send({
    ...counters,
    rssMb: process.memoryUsage.rss() / 2 ** 20,
    peakMb: process.resourceUsage().maxRSS / 1024,
    cpuUs: user + system,
  });
});
process.send("ready");
