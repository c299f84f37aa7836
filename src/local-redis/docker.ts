import { mkdir } from "node:fs/promises";
import { resolve } from "node:path";
import { DURABLE_SETTINGS, type LocalRedis, type LocalRedisOptions, type Say } from "./options.js";
import { freePort, LOOPBACK, opensWithin } from "./ports.js";
import { run, succeeds } from "./programs.js";
import { launch, tethered } from "./tether.js";

export const REDIS_IMAGE = "redis:7-alpine";

/** Protected mode would turn away the published port, whose callers are not on the container's loopback. */
export const CONTAINER_COMMAND = ["redis-server", "--protected-mode", "no", ...DURABLE_SETTINGS];

export function hasDockerEngine(): Promise<boolean> {
  return succeeds("docker", ["version"], { timeoutMs: 5_000 });
}

export async function startInDocker(options: LocalRedisOptions, say: Say): Promise<LocalRedis> {
  const port = await freePort(options.port);
  await pullIfMissing(say);

  const data = options.dir === undefined ? [] : await mountAsData(options.dir);
  const container = ["--rm", "--interactive", "--publish", `${LOOPBACK}:${port}:6379`, ...data, REDIS_IMAGE];
  const command = [...CONTAINER_COMMAND, ...(options.args ?? []), "--port", "6379", "--dir", "/data"];
  const { stop } = await launch("docker", ["run", ...container, "sh", ...tethered(command)]);

  // An engine on another machine publishes the port on that machine's loopback.
  if (!(await opensWithin(port, 3_000))) {
    await stop();
    throw new Error("the ports of its containers cannot be reached from here");
  }
  return { url: `redis://${LOOPBACK}:${port}`, port, stop };
}

async function pullIfMissing(say: Say): Promise<void> {
  if (await succeeds("docker", ["image", "inspect", REDIS_IMAGE])) return;
  say(`Pulling ${REDIS_IMAGE} with Docker.`);
  await run("docker", ["pull", "--quiet", REDIS_IMAGE], { timeoutMs: 120_000 });
}

async function mountAsData(dir: string): Promise<string[]> {
  await mkdir(dir, { recursive: true });
  // Files written as the container's root would be beyond their owner's reach.
  const user = process.getuid && process.getgid ? ["--user", `${process.getuid()}:${process.getgid()}`] : [];
  return ["--volume", `${resolve(dir)}:/data`, ...user];
}
