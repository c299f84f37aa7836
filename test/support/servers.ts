// Redis servers of a test's own, alone or in groups. They end with the test.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { onTestFinished } from "vitest";
import { findRedisBinary, spawnRedis } from "../../src/local-redis/index.js";
import { freePort } from "../../src/local-redis/ports.js";
import { tethered } from "../../src/local-redis/tether.js";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { until } from "./until.js";

const host = "127.0.0.1";

export function scratchFolder() {
  const dir = mkdtempSync(join(tmpdir(), "invoq-servers-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

function adminOf(port) {
  const admin = new Redis({ host, port, maxRetriesPerRequest: null }).on("error", () => {});
  onTestFinished(() => admin.disconnect());
  return admin;
}

export async function startRedis(settings = "", options = {}) {
  const args = `--repl-diskless-sync-delay 0 ${settings}`.trim().split(" ");
  const server = await spawnRedis(await findRedisBinary(), { args, ...options });
  onTestFinished(() => server.stop());
  const kill = () => (process.kill(server.pid, "SIGKILL"), server.exited);
  return { ...server, host, kill, admin: adminOf(server.port) };
}

export async function startReplica(primary) {
  const replica = await startRedis(`--replicaof ${host} ${primary.port}`);
  await until(async () => (await replica.admin.info("replication")).includes("master_link_status:up"));
  return replica;
}

/** A primary, two replicas and a sentinel. */
export async function startSentinelGroup() {
  const primary = await startRedis();
  await Promise.all([startReplica(primary), startReplica(primary)]);
  const [dir, port] = [scratchFolder(), await freePort()];
  const file = join(dir, "sentinel.conf");
  writeFileSync(
    file,
    `bind ${host}\nport ${port}\ndir "${dir}"\nsentinel monitor main ${host} ${primary.port} 1
sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000\n`,
  );
  const sentinel = spawn("/bin/sh", tethered([await findRedisBinary(), file, "--sentinel"]), {
    stdio: ["pipe", "ignore", "ignore"],
  });
  const exited = once(sentinel, "close");
  onTestFinished(async () => void (sentinel.stdin.destroy(), await exited));
  const admin = adminOf(port);
  const isKnown = (fields) => fields[fields.indexOf("master-link-status") + 1] === "ok";
  await until(async () => (await admin.call("SENTINEL", "replicas", "main")).filter(isKnown).length === 2);
  return { primary, target: { sentinels: [{ host, port }], name: "main" } };
}

/** Three primaries. */
export async function startCluster() {
  const nodes = [];
  for (const slots of [
    [0, 5460],
    [5461, 10922],
    [10923, 16383],
  ]) {
    const bus = await freePort();
    const node = await startRedis(`--cluster-enabled yes --cluster-port ${bus}`);
    await node.admin.call("CLUSTER", "ADDSLOTSRANGE", ...slots);
    for (const other of nodes) await other.admin.call("CLUSTER", "MEET", host, node.port, bus);
    nodes.push(node);
  }
  for (const { admin } of nodes)
    await until(async () => (await admin.call("CLUSTER", "INFO")).includes("cluster_state:ok"));
  return { nodes, target: { cluster: nodes.map(({ port }) => ({ host, port })) } };
}
