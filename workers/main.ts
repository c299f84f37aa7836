// A worker as a program of your own: npx tsx workers/main.ts
// It finds Redis through REDIS_URL. Start as many as you need.
import { fileURLToPath } from "node:url";
import { createWorker } from "invoq";
import handlers from "./handlers.js";

const worker = await createWorker({ catalog: fileURLToPath(new URL("../catalog", import.meta.url)), handlers });

for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void worker.close());
