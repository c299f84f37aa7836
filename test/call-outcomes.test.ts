// Each way that a call can end, through the real command line: its document, its files and its message.
import { once } from "node:events";
import { statSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const BOOKED = [{ booked: "P-1" }];

async function call(entry, script, ...flags) {
  const world = await createWorld({ agents: { courier: entry } });
  await world.worker();
  await script?.(world.outside, world);
  const { code, json } = await world.cli("agent", "invoke", "courier", "Book it", "--json", ...flags);
  return { world, code, ...(await aftermath(world, json)) };
}

async function aftermath(world, call) {
  const [message, ...others] = (await world.cli("inbox", "list", "--json")).json;
  expect(others).toEqual([]);
  const file = (name) => world.read(`.agent/runs/${call.run_id}/${name}.json`);
  return {
    call,
    message,
    log: world.outside.log,
    files: { result: file("result"), error: file("error"), rollback: file("rollback") },
  };
}

const failing = (outside) => outside.fail("courier", "no van", { side_effects: BOOKED });
const hanging = (outside) => void outside.hold("courier");

test("success", async () => {
  const {
    world,
    code,
    call: done,
    message,
    files,
  } = await call({}, (outside) => outside.on("courier", { booking: "P-1" }));
  expect(code).toBe(0);
  expect(done).toMatchObject({
    call_id: done.run_id,
    agent_id: "courier",
    state: "done",
    status: "success",
    result: { booking: "P-1" },
    error: null,
  });
  expect(files).toEqual({ result: done });
  expect(message).toMatchObject({
    kind: "result",
    severity: "info",
    source: "agent-invoke",
    run_id: done.run_id,
    needs_person: false,
  });
  const { count, run_ids, ...alone } = message;
  expect(world.read(`.agent/inbox/${message.id}.yaml`)).toEqual(alone);
});

async function closedPort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

test.each([
  ["agent_not_found", async () => ({ id: "other" }), []],
  ["agent_unavailable", async () => ({ status: "maintenance" }), []],
  ["capability_mismatch", async () => ({ capabilities: ["book"] }), ["--requires", "book,fly"]],
  ["unreachable", async () => ({ entry_point: `http://127.0.0.1:${await closedPort()}/` }), []],
])("refused before sending: %s", async (error_code, entry, flags) => {
  const outcome = await call(await entry(), undefined, ...flags);
  expect(outcome).toMatchObject({
    code: 1,
    log: [],
    call: { state: "done", status: "failed", error: { error_code, recoverable: true }, rollback_status: "not_needed" },
    message: { kind: "alert", severity: "error", needs_person: false },
  });
  expect(outcome.files).toEqual({
    error: outcome.call.error,
    rollback: { rollback_status: "not_needed", attempts: [], not_rolled_back: [] },
  });
});

test("timed out before sending, which is then barred", async () => {
  const world = await createWorld({ agents: { courier: {} } });
  const { json } = await world.cli("agent", "invoke", "courier", "Book it", "--timeout", "0.2", "--json");
  await world.worker();
  await until(async () => (await world.keys("q:*:run_*")).length === 0);
  expect(await aftermath(world, json)).toMatchObject({
    log: [],
    call: { error: { error_code: "timeout", recoverable: true }, rollback_status: "not_needed" },
    message: { kind: "alert", severity: "error" },
  });
});

test.each([
  ["before sending", { queue: "elsewhere" }, { recoverable: true }, "not_needed", []],
  ["after sending", {}, { recoverable: false }, "completed", ["courier", "undo courier"]],
])("cancelled %s", async (_, entry, error, rollback_status, log) => {
  const { world, call: started } = await (async () => {
    const world = await createWorld({ agents: { courier: entry } });
    hanging(world.outside);
    await world.worker();
    return { world, call: (await world.cli("agent", "invoke", "courier", "Book it", "--detach", "--json")).json };
  })();
  if (log.length > 0) await world.outside.arrival("courier");
  await world.cli("runs", "cancel", started.run_id);
  await world.result(started);

  const { json } = await world.cli("runs", "show", started.run_id, "--json");
  expect(await aftermath(world, json)).toMatchObject({
    log,
    call: { error: { error_code: "cancelled", ...error }, rollback_status },
  });
  await until(() => world.outside.all("courier").every(({ hungUp }) => hungUp));
});

test("a read-only agent fails", async () => {
  expect(await call({ read_only: true }, failing)).toMatchObject({
    log: ["courier"],
    call: { error: { error_code: "agent_error", recoverable: true }, rollback_status: "not_needed" },
    message: { kind: "alert", severity: "error", needs_person: false },
  });
});

test("sent, failed, undone; the rollback is on disk before the error", async () => {
  const { world, ...outcome } = await call({}, failing);
  expect(outcome).toMatchObject({
    code: 1,
    log: ["courier", "undo courier"],
    call: { error: { error_code: "agent_error", recoverable: false }, rollback_status: "completed" },
    message: { kind: "alert", severity: "error", needs_person: false },
    files: { rollback: { rollback_status: "completed", attempts: [{ error: null }], not_rolled_back: [] } },
  });
  expect(world.outside.requests[1]).toMatchObject({
    side_effects: BOOKED,
    output: { error: "no van" },
    error: { error_code: "agent_error" },
  });
  const writtenAt = (name) => statSync(join(world.dir, ".agent/runs", outcome.call.run_id, name)).mtimeMs;
  expect(writtenAt("rollback.json")).toBeLessThanOrEqual(writtenAt("error.json"));
});

test("sent, failed, no rollback endpoint", async () => {
  expect(await call({ rollback_endpoint: null }, failing)).toMatchObject({
    log: ["courier"],
    call: { error: { recoverable: false }, rollback_status: "unavailable" },
    message: { severity: "error", needs_person: true, message: expect.stringContaining("P-1") },
    files: { rollback: { not_rolled_back: BOOKED } },
  });
});

test.each([
  ["retry", [], "completed", ["courier", "undo courier"]],
  ["resolve", ["--note", "Cancelled by phone"], "resolved", ["courier"]],
])("sent, failed, --on-fail notify: held until rollbacks %s", async (verb, flags, status, log) => {
  const { world, ...outcome } = await call({}, failing, "--on-fail", "notify");
  expect(outcome).toMatchObject({
    log: ["courier"],
    call: { state: "done", rollback_status: "held" },
    message: { severity: "error", needs_person: true },
  });

  const [held] = (await world.cli("rollbacks", "list", "--json")).json;
  expect((await world.cli("rollbacks", verb, held.rollback_id, ...flags)).code).toBe(0);
  await world.reaches(outcome.call, ({ rollback_status }) => rollback_status === status);
  expect(world.outside.log).toEqual(log);
  expect(await world.client.rollbacks.list()).toEqual([]);
});

test("a timeout always rolls back, even with --on-fail notify", async () => {
  expect(await call({}, hanging, "--on-fail", "notify", "--timeout", "2")).toMatchObject({
    log: ["courier", "undo courier"],
    call: { error: { error_code: "timeout", recoverable: false }, rollback_status: "completed" },
  });
});

test("sent, failed, and the rollback fails too, after bounded attempts with growing pauses", async () => {
  const outcome = await call(
    { rollback_retry: { max: 3, backoff: "100ms" } },
    (outside) => (failing(outside), outside.fail("undo courier")),
  );
  expect(outcome).toMatchObject({
    log: ["courier", "undo courier", "undo courier", "undo courier"],
    call: { state: "done", status: "failed", rollback_status: "failed" },
    message: { kind: "alert", severity: "critical", needs_person: true },
    files: {
      rollback: {
        attempts: Array(3).fill({ error: expect.stringContaining("undo courier is down") }),
        not_rolled_back: BOOKED,
      },
    },
  });
  const [first, second, third] = outcome.files.rollback.attempts.map(({ at }) => Date.parse(at));
  expect(second - first).toBeGreaterThanOrEqual(100);
  expect(third - second).toBeGreaterThanOrEqual(200);
});

test("--no-files writes nothing", async () => {
  const { files, code } = await call({}, undefined, "--no-files");
  expect([code, files]).toEqual([0, {}]);
});
