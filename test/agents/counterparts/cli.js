import { json } from "node:stream/consumers";
import { relay } from "./relay.js";

const response = await relay(process.argv[2], await json(process.stdin)).catch(() =>
  process.kill(process.pid, "SIGKILL"),
);
process.exitCode = response.statusCode === 200 ? 0 : 1;
response.pipe(process.stdout);
