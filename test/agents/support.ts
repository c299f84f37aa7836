// Agents as a worker loads them, without a worker.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { loadAgents } from "../../src/agents/load.js";
import { Stop } from "../../src/agents/protocol.js";
import { readRegistry } from "../../src/agents/registry.js";
import { Outside } from "../support/outside.js";

export const REQUEST = {
  call_id: "call_1",
  run_id: "run_1",
  agent_id: "a",
  task: "Book it",
  input: { order: "Ä-1" },
  deadline: "2030-01-01T00:00:00.000Z",
};

export const NODE = process.execPath;

export function counterpart(file) {
  return fileURLToPath(new URL(`counterparts/${file}`, import.meta.url));
}

export function folderWith(files = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "invoq agents ")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content, { mode: 0o755 });
  return folder;
}

export async function load(file, queues = ["default"]) {
  const registry = readRegistry(file);
  const { agents, diagnostics } = await loadAgents(registry.agents, queues);
  return { agents, diagnostics: [...registry.diagnostics, ...diagnostics] };
}

/** @param files Put next to the registry. */
export async function agentOf({ files, ...members }) {
  const registry = stringify({ agents: [{ id: "a", status: "available", ...members }] });
  const folder = folderWith({ ...files, "registry.yaml": registry });
  const { agents, diagnostics } = await load(join(folder, "registry.yaml"));
  expect(diagnostics).toEqual([]);
  return { ...driving(agents.get("a")), folder };
}

export function driving(agent) {
  const stopper = new AbortController();
  const effects = [];
  const control = {
    signal: stopper.signal,
    idempotencyKey: "call_1",
    recordEffect: async (effect) => void effects.push(effect),
  };
  onTestFinished(() => stopper.abort(new Stop("shutdown")));
  return {
    effects,
    call: (members = {}) => agent.call({ ...REQUEST, ...members }, control),
    rollBack: (members = {}) => agent.rollBack({ ...REQUEST, ...members }, control),
    status: (members = {}) => agent.statusOf({ ...REQUEST, ...members }, control),
    stop: (why = "cancelled") => stopper.abort(new Stop(why)),
  };
}

export async function startOutside() {
  const outside = await new Outside().start();
  onTestFinished(() => outside.close());
  return outside;
}

export function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

/** The address of a server that has just closed. */
export async function deadUrl() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `http://127.0.0.1:${port}`;
}

/** The processes of a group that can still run. */
export function livingIn(group) {
  const { stdout } = spawnSync("ps", ["-A", "-o", "pgid=,stat=,pid="], { encoding: "utf8" });
  const rows = stdout.split("\n").map((line) => line.trim().split(/\s+/));
  return rows.filter(([pgid, state]) => Number(pgid) === group && !state.startsWith("Z")).map(([, , pid]) => pid);
}

export function failure(reason, message, members = {}) {
  return { kind: "failure", reason, message: expect.stringContaining(message), ...members };
}

/** An https server whose certificate nobody has signed. */
export async function untrustedUrl() {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -keyout -";
  const { stdout: pem } = spawnSync("openssl", request.split(" "));
  const server = createTlsServer({ key: pem, cert: pem }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return `https://127.0.0.1:${server.address().port}`;
}

export function pourEndlessly(response) {
  const pour = () => {
    while (response.write("x".repeat(65536)));
  };
  response.on("drain", pour);
  pour();
}
