// A private Redis that can fall silent, and comes back from a kill with its port and its data.
import { setTimeout as sleep } from "node:timers/promises";
import { findRedisBinary, spawnRedis } from "../../src/local-redis/index.js";

/** @param appendfsync Only `always` loses nothing in a kill. */
export async function startRedis(dir, appendfsync = "always") {
  const binary = await findRedisBinary();
  const options = { dir, args: ["--appendfsync", appendfsync, "--save", "", "--repl-diskless-sync-delay", "0"] };
  let server = await spawnRedis(binary, options);
  let replica;
  const { port, url } = server;
  return {
    port,
    url,
    stop: () => Promise.all([server.stop(), replica?.stop()]),
    /** It catches up within a second of a crash. */
    async addReplica(dir) {
      const args = [
        "--replicaof",
        "127.0.0.1",
        String(port),
        "--appendonly",
        "no",
        "--save",
        "",
        "--repl-ping-replica-period",
        "1",
      ];
      replica = await spawnRedis(binary, { dir, args });
    },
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
