// An effect that stands is never started again because of another step.
import { describe, expect, test } from "vitest";
import { delegate, gated, invoke, onError, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const group = { parallel_group: "g" };
const mail = step("mail", group);
const book = (goto_step, action = "rollback") =>
  step("book", { ...group, ...onError(action, { goto_step, max_loops: 2 }) });
const capabilities = { mail: { mutation: true }, charge: UNDOABLE };

/** `book` fails twice, each time once `sibling` has finished. */
async function setUp(members, sibling = "mail", others = {}) {
  const steps = [step("checkpoint"), step("draft"), ...members, step("tell")];
  const workflows = { w: steps, mailing: [step("mail")], ...others };
  const world = await createWorld({ workflows, capabilities, agents: { mail: { rollback_endpoint: null } } });
  const { outside, client } = world;
  outside.on("mail", { sent: 1 });
  outside.on("draft", () => ({ text: `draft ${outside.all("draft").length}` }));
  outside.on("book", async ({ runId }) => {
    await until(async () => (await client.runs.show(runId)).result[sibling]);
    if (outside.all("book").length <= 2) throw new Error("No seats.");
  });
  await world.worker();
  return world;
}

describe.each([
  ["to itself", book("book")],
  ["to before the group", book("draft")],
  ["without a rollback", book("draft", "request_more_context")],
])("when a member loops %s", (_, looping) => {
  test.each([
    ["a later sibling", [looping, mail], "mail"],
    ["an earlier sibling", [mail, looping], "mail"],
    ["a nested run", [looping, invoke("mailing", group)], "mailing"],
    ["a call", [looping, delegate("mail", group)], "mail"],
  ])("the effect of %s that has no undo is done once, and its output kept", async (_, members, sibling) => {
    const world = await setUp(members, sibling);
    const run = await world.run("w");
    expect([run.status, world.outside.all("book").length, world.outside.all("mail").length]).toEqual([
      "completed",
      3,
      1,
    ]);
    expect(JSON.stringify(run.result[sibling])).toContain('"sent":1');
    expect(await world.client.inbox.list()).toEqual([]);
  });
});

test("nobody is asked again to approve an effect that stands", async () => {
  const world = await setUp([book("book"), gated("mail", group)]);
  const run = await world.client.invoke("w");
  await world.approve();
  expect(await run.result()).toMatchObject({ status: "completed", approvals: [{ status: "approved" }] });
});

test("a rollback lets a sibling's effect finish if it has no undo", async () => {
  const world = await setUp([book("book"), mail]);
  const release = world.outside.hold("mail");
  world.outside.on("book", async () => {
    await world.outside.arrival("mail");
    if (world.outside.all("book").length === 1) throw new Error("No seats.");
  });
  const run = await world.client.invoke("w");
  await until(async () =>
    (await world.client.runs.trace(run.run_id)).some(({ kind }) => kind === "failure_mode_fired"),
  );
  release({});
  expect([(await run.result()).status, world.outside.all("mail").length]).toEqual(["completed", 1]);
});

const reading = { ...group, input: { text: "${draft.text}" } };

test("a sibling whose inputs have changed is suspended if its effect has no undo", async () => {
  const world = await setUp([book("draft"), step("mail", reading)]);
  const { waiting_for } = await world.reaches(await world.client.invoke("w"), (run) =>
    run.waiting_for.some(({ kind }) => kind === "suspension"),
  );
  expect(waiting_for).toContainEqual(
    expect.objectContaining({ step: "mail", message: expect.stringContaining("other inputs") }),
  );
  expect(world.outside.all("mail")).toHaveLength(1);
});

test.each([
  ["whose inputs have changed", [book("draft", "request_more_context"), step("charge", reading)]],
  ["that had finished before an earlier rollback", [step("charge", group), book("book")]],
])("a sibling %s is undone before it is done again, and stands in the end", async (_, members) => {
  const world = await setUp(members, "charge");
  world.outside.on("book", async ({ runId }) => {
    await until(async () => (await world.client.runs.show(runId)).effects.at(-1)?.status === "stands");
    if (world.outside.all("book").length === 1) throw new Error("No seats.");
  });
  expect((await world.run("w")).status).toBe("completed");
  expect(world.outside.log.filter((name) => name.endsWith("charge"))).toEqual(["charge", "undo charge", "charge"]);
});

test("a loop from after the group does run its effects again", async () => {
  const check = step("check", onError("request_more_context", { goto_step: "draft", max_loops: 1 }));
  const world = await createWorld({
    workflows: { w: [step("draft"), mail, step("look", group), check] },
    capabilities,
  });
  world.outside.fail("check");
  await world.worker();
  await world.run("w");
  expect(world.outside.all("mail")).toHaveLength(2);
});

const receive = step("receive", { timeout: "1h", wait: { event_type: "paid" } });

test.each([
  ["a wait", { ...receive, ...group }, "receive"],
  ["a wait in a nested run", invoke("payment", group), "payment"],
])("%s keeps the event that it took", async (_, sibling, name) => {
  const world = await setUp([book("draft"), sibling], name, { payment: [receive] });
  await world.client.events.send("paid", { cents: 5 });
  expect(JSON.stringify((await world.run("w")).result[name])).toContain('"cents":5');
  expect(world.outside.all("book")).toHaveLength(3);
});

test("a for-each whose items stand keeps its output", async () => {
  const each = invoke("each", { ...group, "x-for-each": { items: [1, 2], as: "n" } });
  const workflows = { each: { inputs: ["n"], steps: [step("mail")] } };
  const world = await setUp([book("draft", "request_more_context"), each], "each", workflows);
  expect((await world.run("w")).result.each.result).toMatchObject({ completed: 2 });
  expect(world.outside.all("mail")).toHaveLength(2);
});
