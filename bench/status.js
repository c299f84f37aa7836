// Answers the stage, from inside a worker's process.
import { counters } from "./workloads.js";

export function reportStatus() {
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
}
