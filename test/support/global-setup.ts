import { GenericContainer, getContainerRuntimeClient, Wait } from "testcontainers";
import type { TestProject } from "vitest/node";
import { CONTAINER_COMMAND, REDIS_IMAGE } from "../../src/local-redis/docker.js";
import { startLocalRedis, type LocalRedis } from "../../src/local-redis/index.js";
import { reasonOf } from "../../src/local-redis/options.js";

declare module "vitest" {
  interface ProvidedContext {
    redisUrl: string;
  }
}

/** Starts the one Redis that the integration tests share. They read its URL with `inject("redisUrl")`. */
export default async function setup(project: TestProject) {
  const container = await startContainer();
  const redis = container ?? (await startLocalRedis());
  console.error(`Redis for the tests: ${redis.url} (${container ? "testcontainers" : "a private redis-server"})`);
  project.provide("redisUrl", redis.url);
  return () => redis.stop();
}

/** testcontainers publishes on every interface unless told otherwise, and this Redis has no password. */
class LoopbackRedisContainer extends GenericContainer {
  constructor() {
    super(REDIS_IMAGE);
    this.withCommand(CONTAINER_COMMAND).withExposedPorts(6379);
    this.withWaitStrategy(Wait.forLogMessage("Ready to accept connections"));
    this.hostConfig.PortBindings = { "6379/tcp": [{ HostIp: "127.0.0.1", HostPort: "0" }] };
  }
}

async function startContainer(): Promise<LocalRedis | undefined> {
  if (!(await hasEngineOnLoopback())) return undefined;
  try {
    const container = await new LoopbackRedisContainer().start();
    const port = container.getMappedPort(6379);
    return { url: `redis://127.0.0.1:${port}`, port, stop: async () => void (await container.stop()) };
  } catch (error) {
    console.error(`testcontainers could not supply Redis: ${reasonOf(error)}`);
    return undefined;
  }
}

async function hasEngineOnLoopback() {
  const client = await getContainerRuntimeClient().catch(() => undefined);
  return ["localhost", "127.0.0.1"].includes(client?.info.containerRuntime.host ?? "");
}
