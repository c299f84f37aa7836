// A worker as a program of your own: npx tsx workers/main.ts
// It finds Redis through REDIS_URL. Start as many as you need.
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { createWorker, InvoqError } from "invoq";
import handlers from "./handlers.js";

const told = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
try {
  const catalog = fileURLToPath(new URL("../catalog", import.meta.url));
  const worker = await createWorker({ catalog, handlers, handleUncaught: true });
  await told;
  await worker.close();
} catch (error) {
  if (!(error instanceof InvoqError)) throw error;
  console.error(error.message);
  process.exitCode = error.code === "unavailable" ? 4 : 1;
}
// A handler that ignored its signal must not go on after its step has been released.
process.exit();
