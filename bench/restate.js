// The workload of `steps` on Restate and on invoq, both syncing every write. docs/performance.md says how to set it up.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { connect } from "node:http2";
import { createRequire } from "node:module";
import { networkInterfaces, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { compare, printRatio } from "./compare.js";
import { startWorker, until } from "./stage.js";
import { invoq, measure } from "./steps.js";
import { STEPS } from "./workloads.js";

// Its default ports, which are free in a network namespace of its own.
const [INGRESS, ADMIN] = ["http://127.0.0.1:8080", "http://127.0.0.1:9070"];
const SERVICE_PORT = 9080;
const AT_ONCE = 100;
const PATIENCE_MS = 120_000;

export async function restate(given) {
  if (!given.restate) throw new Error("give --restate FOLDER, where its server and its SDK are installed");
  if (Object.keys(networkInterfaces()).some((name) => name !== "lo"))
    throw new Error(
      "Restate's server calls GitHub when it starts, so run this in a network namespace with only loopback",
    );
  const settings = { ...given, appendfsync: "always" };
  const shapes = { effects: "effect", "effects in code": "effect-code", "inline effects": "inline-effect" };
  const medians = await compare(settings, {
    Restate: () => onRestate(createRequire(resolve(given.restate, "package.json")).resolve),
    ...Object.fromEntries(Object.entries(shapes).map(([name, workflow]) => [name, invoq(settings, workflow)])),
  });
  for (const name of Object.keys(shapes)) printRatio(medians, "steps/s", name, "Restate");
  for (const figure of ["server µs/step", "one run, ms"]) printRatio(medians, figure, "effects", "Restate");
}

async function onRestate(find) {
  const cwd = mkdtempSync(join(tmpdir(), "invoq-bench-"));
  const env = {
    ...process.env,
    RESTATE_DEFAULT_NUM_PARTITIONS: "2",
    RESTATE_DISABLE_TELEMETRY: "true",
    RESTATE_LOGGING: "ERROR",
  };
  const program = find(`@restatedev/restate-server-linux-${process.arch}/bin/restate-server`);
  const server = spawn(program, { cwd, env, stdio: "ignore" });
  const exited = once(server, "exit");
  const options = { baseline: "restate", sdk: find("@restatedev/restate-sdk"), port: SERVICE_PORT };
  const worker = await startWorker("worker.js", [JSON.stringify(options)], { env });
  let session;
  try {
    const registration = {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ uri: `http://127.0.0.1:${SERVICE_PORT}`, force: true }),
    };
    await until(() =>
      fetch(`${ADMIN}/deployments`, registration).then(
        ({ ok }) => ok,
        () => false,
      ),
    );
    session = connect(INGRESS);
    const one = () => json(session.request({ ":method": "POST", ":path": `/steps/${randomUUID()}/run` }).end());
    await until(async () => (await one()).n === STEPS - 1);
    const run = (count) =>
      Promise.all(
        Array.from({ length: Math.min(count, AT_ONCE) }, async () => {
          while (count-- > 0) assert.equal((await one()).n, STEPS - 1);
        }),
      );
    const stalled = sleep(PATIENCE_MS, null, { ref: false }).then(() => assert.fail("Restate has stalled; try again"));
    return await Promise.race([stalled, measure({ serverUs: () => cpuUsOf(server.pid) }, worker, run)]);
  } finally {
    session?.close();
    server.kill("SIGKILL");
    await Promise.all([worker.stop(), exited]);
    rmSync(cwd, { recursive: true });
  }
}

/** Linux counts it in hundredths of a second. */
function cpuUsOf(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11).map(Number);
  return (user + system) * 10_000;
}
