// A private Redis that syncs every write, and comes back from a kill with its port and its data.
import { setTimeout as sleep } from "node:timers/promises";
import { findRedisBinary, spawnRedis } from "../../src/local-redis/index.js";

export async function startRedis(dir) {
  const binary = await findRedisBinary();
  const options = { dir, args: ["--appendfsync", "always", "--save", ""] };
  let server = await spawnRedis(binary, options);
  const { port, url } = server;
  return {
    port,
    url,
    async crash(lastsMs) {
      process.kill(server.pid, "SIGKILL");
      await server.exited;
      await sleep(lastsMs);
      server = await spawnRedis(binary, { ...options, port });
    },
  };
}
