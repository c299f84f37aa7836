import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { findRedisBinary, spawnRedis, startLocalRedis, type LocalRedis } from "../src/local-redis/index.js";
import { opensWithin } from "../src/local-redis/ports.js";

// A machine whose only Redis comes from Docker has no binary, and skips the tests that need one.
const binary = await findRedisBinary().catch(() => "");

async function emptyFolder() {
  const folder = await mkdtemp(join(tmpdir(), "invoq test "));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

async function stoppedAfterTest<Server extends LocalRedis>(starting: Promise<Server>) {
  const server = await starting;
  onTestFinished(() => server.stop());
  return server;
}

async function ask(url: string, command: string, ...args: string[]) {
  const client = new Redis(url, { retryStrategy: () => null });
  try {
    return await client.call(command, ...args);
  } finally {
    client.disconnect();
  }
}

async function setting(url: string, name: string) {
  const reply = await ask(url, "config", "get", name);
  return Object.values(reply as object).at(-1);
}

function isListening(port: number) {
  return opensWithin(port, 0);
}

describe("a private Redis", () => {
  test("logs its writes, evicts nothing and takes extra settings", async () => {
    const { url, port } = await stoppedAfterTest(startLocalRedis({ args: ["--appendfsync", "always"] }));

    expect(url).toBe(`redis://127.0.0.1:${port}`);
    expect(await setting(url, "appendonly")).toBe("yes");
    expect(await setting(url, "maxmemory-policy")).toBe("noeviction");
    expect(await setting(url, "appendfsync")).toBe("always");
  });

  test("keeps its data across a restart when given a folder", async () => {
    const dir = join(await emptyFolder(), "not made yet");
    const first = await stoppedAfterTest(startLocalRedis({ dir }));
    await ask(first.url, "set", "order", "refunded");
    await first.stop();

    const second = await stoppedAfterTest(startLocalRedis({ dir, port: first.port }));
    expect(await ask(second.url, "get", "order")).toBe("refunded");
  });

  test("leaves no server and no files once stopped", async () => {
    const temporary = await emptyFolder();
    vi.stubEnv("TMPDIR", temporary);
    const redis = await startLocalRedis();
    await ask(redis.url, "set", "order", "refunded");

    await redis.stop();
    expect(await isListening(redis.port)).toBe(false);
    expect(await readdir(temporary)).toEqual([]);
  });

  test("is never a Redis that was already running", async () => {
    const theirs = await stoppedAfterTest(startLocalRedis());
    vi.stubEnv("REDIS_URL", theirs.url);

    const ours = await stoppedAfterTest(startLocalRedis());
    expect(ours.port).not.toBe(theirs.port);
    await expect(startLocalRedis({ port: theirs.port })).rejects.toThrow(`Redis cannot use port ${theirs.port}`);
    expect(await ask(theirs.url, "ping")).toBe("PONG");
  });

  test.each(["exit", "SIGINT", "SIGTERM", "SIGKILL"] as const)("does not outlive its owner's %s", async (ending) => {
    const temporary = await emptyFolder();
    const program = `
      const { startLocalRedis } = await import(process.argv[1]);
      process.on("message", () => process.exit());
      process.send((await startLocalRedis()).port);`;
    const entry = new URL("../src/local-redis/index.ts", import.meta.url).href;
    const owner = spawn(process.execPath, ["--import", "tsx", "--input-type", "module", "--eval", program, entry], {
      env: { ...process.env, TMPDIR: temporary, TSX_DISABLE_CACHE: "1" },
      stdio: ["ignore", "inherit", "inherit", "ipc"],
    });
    onTestFinished(() => void owner.kill());
    const [port] = await once(owner, "message");
    expect(await isListening(port)).toBe(true);

    if (ending === "exit") owner.send("exit");
    else owner.kill(ending);

    await expect.poll(() => isListening(port), { timeout: 10_000 }).toBe(false);
    await expect.poll(() => readdir(temporary), { timeout: 10_000 }).toEqual([]);
  });
});

describe.skipIf(!binary)("a Redis spawned from a binary", () => {
  test("listens on loopback only", async () => {
    const { url } = await stoppedAfterTest(spawnRedis(binary));
    expect(await setting(url, "bind")).toBe("127.0.0.1");
  });

  test("comes back from SIGKILL with its data, on the same port", async () => {
    const options = { dir: await emptyFolder(), args: ["--appendfsync", "always"] };
    const first = await stoppedAfterTest(spawnRedis(binary, options));
    await ask(first.url, "set", "order", "refunded");
    process.kill(first.pid, "SIGKILL");
    await first.exited;

    await stoppedAfterTest(spawnRedis(binary, { ...options, port: first.port }));
    expect(await ask(first.url, "get", "order")).toBe("refunded");
  });

  test("stops even while paused", async () => {
    const redis = await spawnRedis(binary);
    process.kill(redis.pid, "SIGSTOP");

    await redis.stop();
    expect(await isListening(redis.port)).toBe(false);
  });

  test("says why it could not start, and leaves no files", async () => {
    const temporary = await emptyFolder();
    vi.stubEnv("TMPDIR", temporary);

    await expect(spawnRedis(binary, { args: ["--no-such-setting", "1"] })).rejects.toThrow(/no-such-setting/);
    expect(await readdir(temporary)).toEqual([]);
  });
});

describe("finding Redis", () => {
  async function bareMachine() {
    const [path, cache] = [await emptyFolder(), await emptyFolder()];
    vi.stubEnv("PATH", path);
    vi.stubEnv("XDG_CACHE_HOME", cache);
    return { path, cache: join(cache, "invoq") };
  }

  test.skipIf(!binary).each(["redis-server", "valkey-server"])("takes %s from PATH", async (name) => {
    const { path } = await bareMachine();
    await symlink(binary, join(path, name));

    expect(await findRedisBinary()).toBe(join(path, name));
  });

  test("gives the line that installs it when nothing can supply it", async () => {
    await bareMachine();

    await expect(startLocalRedis()).rejects.toThrow(/^Redis is not installed .* Install it with: \w+ .+$/);
  });

  test("discards a cached copy that no longer runs", async () => {
    const { cache } = await bareMachine();
    await mkdir(join(cache, `redis-${process.platform}-${process.arch}`, "bin"), { recursive: true });

    await expect(findRedisBinary()).rejects.toThrow("Install it with");
    expect(await readdir(cache)).toEqual([]);
  });

  test("reports a failed fetch and keeps nothing of it", async () => {
    const { path, cache } = await bareMachine();
    await writeFile(join(path, "micromamba"), "#!/bin/sh\necho 'no network' >&2; exit 1\n", { mode: 0o755 });
    const said: string[] = [];

    await expect(findRedisBinary({ say: (line) => said.push(line) })).rejects.toThrow("Install it with");
    expect(said).toEqual([
      expect.stringContaining("Fetching a private Redis from conda-forge"),
      "Could not fetch Redis from conda-forge: no network",
    ]);
    expect(await readdir(cache)).toEqual([]);
  });
});

test("the Redis that the tests share is durable too", async () => {
  expect(await setting(inject("redisUrl"), "appendonly")).toBe("yes");
  expect(await setting(inject("redisUrl"), "maxmemory-policy")).toBe("noeviction");
});
