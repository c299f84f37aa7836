// The worker of `invoq dev`. Node cannot forget a module, so each version of the project gets a process of its own.
import { once } from "node:events";
import { z } from "zod";
import { messageOf } from "../errors.js";
import { publish } from "../runtime/publish.js";
import { createWorker } from "../runtime/worker.js";

const options = z.record(z.string(), z.string()).parse(JSON.parse(process.argv[2] ?? "{}"));
const released = once(process, "disconnect");
// Ctrl-C reaches the whole group, and the parent says when to stop.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => undefined);

try {
  const worker = await createWorker({ ...options, grace: "5s" });
  // An edit may go back to a version that Redis has seen.
  await publish(options);
  process.send?.({ problem: null });
  await released;
  await worker.close();
} catch (error) {
  if (process.connected) process.send?.({ problem: messageOf(error) });
  await released;
}
process.exit();
