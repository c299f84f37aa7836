// Repairing many runs at once.
import { expect, test } from "vitest";
import { audited } from "./support/audit.js";
import { gated, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const project = {
  workflows: {
    w: [step("pay"), step("check")],
    other: [step("book")],
    mailing: [step("mail")],
    asking: [gated("look")],
  },
  capabilities: { pay: UNDOABLE, book: UNDOABLE, mail: { mutation: true } },
};

async function ended({ client }, workflow, count, options = {}) {
  const sent = await client.invokeMany(Array.from({ length: count }, () => ({ workflow, ...options })));
  return Promise.all(sent.map(({ value }) => value.settled()));
}

test("a bulk retry can be rehearsed, says what it refuses, and leaves an audit entry", async () => {
  const world = await createWorld(project);
  for (const name of ["check", "mail"]) world.outside.fail(name);
  await world.worker();
  const tags = { customer: "ada@example.org" };
  await ended(world, "w", 3, { tags });
  const [mailing] = await ended(world, "mailing", 2, { tags });
  world.outside.on("check", {});
  const command = ["runs", "retry", "--status", "failed", "--tag", "customer=ada@example.org", "--as", "sam"];

  const { json, code: rehearsed } = await world.cli(...command, "--dry-run", "--json");
  expect(json).toMatchObject({ matched: 5, done: 0, refused: { length: 2 } });
  expect(json.refused).toContainEqual({ run_id: mailing.run_id, message: expect.stringContaining("might act twice") });
  expect([await world.client.runs.count(), await audited(world.client, "bulk")]).toEqual([5, []]);

  const { stdout, stderr, code } = await world.cli(...command);
  expect([rehearsed, code]).toEqual([2, 2]);
  expect(stdout).toMatch(/^5 matched: 3 retried, 2 refused.\n +2 like this: run \S+ cannot be retried/);
  expect(stderr).toBe("5 of 5, 2 refused\n");
  const entries = await audited(world.client, "bulk");
  expect(entries).toMatchObject([
    { action: "runs retry", by: "sam", matched: 5, filter: { status: "failed", tags: ["customer"] } },
  ]);
  expect(JSON.stringify(entries)).not.toContain("ada@");
});

test("a bulk retry that is killed, and then run twice at once, retries each run once", async () => {
  const world = await createWorld(project);
  const { client, outside } = world;
  outside.fail("check");
  const worker = await world.worker();
  await ended(world, "w", 200);
  await worker.close();

  const interrupted = world.spawn("runs", "retry", "--status", "failed");
  await until(() => interrupted.stderr);
  await interrupted.kill();
  await Promise.all([client, world.anotherClient()].map(({ runs }) => runs.retry({ status: "failed" })));
  outside.on("check", {});
  await world.worker();
  await until(async () => (await client.runs.count({ status: "completed" })) === 200);
  expect([await client.runs.count(), outside.all("pay").length, await client.inbox.list()]).toEqual([400, 200, []]);
});

test("a bulk cancel stops what is open, and counts what has ended as refused", async () => {
  const world = await createWorld(project);
  await world.worker();
  await ended(world, "asking", 3);
  await ended(world, "other", 1);
  const [{ run_id }] = await world.client.runs.list({ workflow: "asking" });
  expect((await world.cli("runs", "cancel", run_id, "--dry-run", "--json")).json).toEqual({
    matched: 1,
    done: 0,
    refused: [],
  });
  expect(await world.client.runs.count({ status: "cancelled" })).toBe(0);
  const { json } = await world.cli("runs", "cancel", "--since", "1h", "--note", "Sent twice.", "--json");
  expect(json).toMatchObject({
    matched: 4,
    done: 3,
    refused: [{ message: expect.stringContaining("already ended completed") }],
  });
  expect((await world.client.runs.list({ status: "cancelled" })).map(({ error }) => error.message)).toEqual(
    Array(3).fill("Sent twice."),
  );
});

test("failed undos are retried, and alerts acknowledged, all at once or by workflow", async () => {
  const world = await createWorld(project);
  const { client, outside } = world;
  for (const name of ["pay", "undo pay", "book", "undo book"]) outside.fail(name);
  await world.worker();
  await ended(world, "w", 3);
  await ended(world, "other", 2);
  outside.on("undo pay", {});

  expect(await client.rollbacks.retryAll({ dryRun: true })).toEqual({ matched: 5, done: 0, refused: [] });
  expect((await world.cli("rollbacks", "retry", "--all", "--workflow", "w", "--json")).json).toEqual({
    matched: 3,
    done: 3,
    refused: [],
  });
  await until(async () => (await client.rollbacks.list()).length === 2);
  expect(await client.inbox.ackAll({ workflow: "w" })).toMatchObject({ matched: 0 });
  expect(await world.cli("inbox", "ack", "--all", "--json")).toMatchObject({
    code: 0,
    json: { matched: 2, done: 2, refused: [] },
  });
  expect(await client.inbox.list()).toEqual([]);
});

test.each([
  ["runs retry", "an empty filter"],
  ["runs cancel --items", "an empty filter"],
  ["runs erase --workflow=", "must not be empty"],
  ["runs erase run_k3v9 --tag a=b", "--tag does not go with an id"],
  ["runs erase --tag __proto__=x --status failed", "a tag's key is"],
  ["runs cancel --workflow w --reason why", "use --note"],
  ["inbox ack", "give an id, or --all"],
  ["audit trim --before 400", "is not a time"],
])("invoq %s is refused", async (command, message) => {
  const world = await createWorld(project);
  expect(await world.cli(...command.split(" "))).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});
