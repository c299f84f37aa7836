import { expect, test } from "vitest";
import { delegate, step } from "./support/steps.js";
import { createWorld } from "./support/world.js";

test("a delegate step sends the request of the contract, and stores the reply", async () => {
  const world = await createWorld({
    workflows: {
      w: [
        delegate("courier", { task: { order: "A-1" } }),
        step("use", { input: { booking: "${courier.result.booking}" } }),
      ],
    },
    agents: { courier: { model_family: "none" } },
  });
  world.outside.on("courier", { booking: "P-1" });
  await world.worker();

  const run = await world.run("w");
  const [request, use] = world.outside.requests;
  expect(request).toMatchObject({
    run_id: run.run_id,
    agent_id: "courier",
    task: "Do delegate.",
    input: { order: "A-1" },
  });
  expect(request.headers["idempotency-key"]).toBe(`"${request.call_id}"`);
  expect(Date.parse(request.deadline) - Date.parse(run.created_at)).toBeGreaterThanOrEqual(300_000);
  expect(run.result.courier).toMatchObject({
    accepted: true,
    task_id: request.call_id,
    agent: "courier",
    effective: { model_family: "none" },
  });
  expect(use.input).toEqual({ booking: "P-1" });
});

test("an agent that acts and then drops the connection is rolled back with no output, and not called again", async () => {
  const world = await createWorld({ agents: { courier: {} } });
  world.outside.on("courier", ({ response }) => void response.destroy());
  await world.workerProcess();

  const { code, json } = await world.cli(
    "agent",
    "invoke",
    "courier",
    "Book it",
    "--input",
    '{"order":"A-1"}',
    "--json",
  );
  expect(code).toBe(1);
  expect(json).toMatchObject({
    state: "done",
    error: { error_code: "outcome_unknown", recoverable: false },
    rollback_status: "completed",
  });
  expect(world.outside.requests).toMatchObject([
    { name: "courier", call_id: json.call_id },
    { name: "undo courier", call_id: json.call_id, task: "Book it", input: { order: "A-1" }, output: null },
  ]);
});

test.each([
  ["its step's", { timeout: "1s" }, {}],
  ["its registry entry's", {}, { timeout: "1s" }],
])("a call that outlasts %s timeout is rolled back before the step fails", async (_, members, entry) => {
  const world = await createWorld({ workflows: { w: [delegate("courier", members)] }, agents: { courier: entry } });
  world.outside.hold("courier");
  await world.worker();

  expect(await world.run("w")).toMatchObject({
    error: { code: "R401" },
    calls: [{ error: { error_code: "timeout" }, rollback_status: "completed" }],
    effects: [{ status: "undone" }],
  });
  expect(world.outside.log).toEqual(["courier", "undo courier"]);
});
