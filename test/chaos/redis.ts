// A private Redis that can fall silent, and comes back from a kill with its port and its data.
import { setTimeout as sleep } from "node:timers/promises";
import { findRedisBinary, spawnRedis } from "../../src/local-redis/index.js";

/** @param appendfsync Only `always` loses nothing in a kill. */
export async function startRedis(dir, appendfsync = "always") {
  const binary = await findRedisBinary();
  const options = { dir, args: ["--appendfsync", appendfsync, "--save", ""] };
  let server = await spawnRedis(binary, options);
  const { port, url } = server;
  return {
    port,
    url,
    stop: () => server.stop(),
    async silence(lastsMs) {
      process.kill(server.pid, "SIGSTOP");
      await sleep(lastsMs);
      process.kill(server.pid, "SIGCONT");
    },
    async crash(lastsMs) {
      process.kill(server.pid, "SIGKILL");
      await server.exited;
      await sleep(lastsMs);
      server = await spawnRedis(binary, { ...options, port });
    },
  };
}
