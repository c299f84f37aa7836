import { mkdir, mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { DURABLE_SETTINGS, type LocalRedis, type LocalRedisOptions } from "./options.js";
import { freePort, LOOPBACK } from "./ports.js";
import { launch, tethered, type TetheredServer } from "./tether.js";

export type RedisProcess = LocalRedis & TetheredServer;

/** Starts a private Redis from the given binary. */
export async function spawnRedis(binary: string, options: LocalRedisOptions = {}): Promise<RedisProcess> {
  const port = await freePort(options.port);
  const dir = resolve(options.dir ?? (await mkdtemp(join(tmpdir(), "invoq-redis-"))));
  await mkdir(dir, { recursive: true });

  const place = ["--bind", LOOPBACK, "--port", String(port), "--dir", dir];
  const command = [binary, ...DURABLE_SETTINGS, ...(options.args ?? []), ...place];
  const server = await launch("/bin/sh", tethered(command, options.dir === undefined ? dir : undefined));
  return { url: `redis://${LOOPBACK}:${port}`, port, ...server };
}
