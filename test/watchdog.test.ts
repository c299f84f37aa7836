// The thread that renews a blocked worker's locks connects as its worker does, or says that it cannot.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { expect, test } from "vitest";
import { freePort } from "../src/local-redis/ports.js";
import { scratchFolder, startRedis } from "./support/servers.js";
import { step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const project = { workflows: { w: [step("block")] } };

/** Its certificate is signed by itself, and for another name. */
async function startTlsRedis() {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(scratchFolder(), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const port = await freePort();
  const redis = await startRedis(
    `--tls-port ${port} --tls-cert-file ${cert} --tls-key-file ${key} --tls-auth-clients no`,
  );
  return { redis, port, ca: readFileSync(cert) };
}

test("it renews a blocked worker's locks with the TLS settings of the environment", async () => {
  const { redis, port } = await startTlsRedis();
  const world = await createWorld(project, redis.url);
  const block = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)";
  world.write("workers/handlers.mjs", `export default [{ id: "block", run() { console.log("blocked"); ${block}; } }];`);
  world.env = { REDIS_URL: `rediss://127.0.0.1:${port}`, NODE_TLS_REJECT_UNAUTHORIZED: "0" };
  const worker = await world.workerProcess();
  await world.client.invoke("w");
  await until(() => worker.stdout.includes("blocked"));

  const lastRenewal = async () => Number(await world.redis.hget(`${world.prefix}:contact`, "last"));
  const blockedAt = Date.now();
  await until(async () => (await lastRenewal()) > blockedAt + 100, "the watchdog to renew", 20_000);
  expect(worker.stderr).not.toContain("watchdog");
});

test("it says at the start that it cannot connect, when its worker needs a function to", async () => {
  const { redis, port, ca } = await startTlsRedis();
  const world = await createWorld(project, redis.url);
  const warnings = [];
  await world.worker({
    redis: { host: "127.0.0.1", port, tls: { ca, checkServerIdentity: () => undefined } },
    logger: pino({ level: "warn" }, { write: (line) => warnings.push(line) }),
  });
  const warning = await until(() => warnings.find((line) => line.includes("watchdog")), "a warning", 20_000);
  expect(warning).toContain("does not match certificate");
});
