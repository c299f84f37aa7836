// A step's timeout counts its own work, and no time in a queue or parked for a person.
import { expect, test } from "vitest";
import { kitOf } from "./support/kit.js";
import { delegate, gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { passes } from "./support/until.js";
import { createWorld } from "./support/world.js";

test.each([
  ["a step", step("look", { timeout: "1500ms" }), "look"],
  ["an effect", step("pay", { timeout: "1500ms" }), "pay"],
  ["a call", delegate("courier", { timeout: "1500ms" }), "courier"],
  ["an invoke", invoke("inner", { timeout: "1500ms" }), "pay"],
])("%s does not time out while it waits for a worker, and the run says what it waits for", async (_, timed, name) => {
  const workflows = { w: [timed], inner: [step("pay")], busy: [step("hold")] };
  const world = await createWorld({ workflows, capabilities: { pay: UNDOABLE }, agents: { courier: {} } });
  const release = world.outside.hold("hold");
  await world.worker({ concurrency: 1 });
  const busy = await world.client.invoke("busy");
  await world.outside.arrival("hold");
  const run = await world.client.invoke("w");
  const { waiting_for } = await world.reaches(run, ({ status }) => status === "running");
  expect(waiting_for).toEqual([{ kind: "worker", step: name, queue: "default", reason: null }]);
  expect((await world.client.runs.show(busy.run_id)).waiting_for).toEqual([]);

  await passes(Date.now() + 1600);
  release({});
  expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["hold", name]]);
});

async function timed(inner, timeout = "10s") {
  const handlers = [
    { id: "work", run: ({ time }) => stage.kit.clock.sleep(time) },
    { id: "pay", run() {} },
  ];
  const stage = await kitOf({ workflows: { w: [invoke("inner", { timeout })], inner }, handlers });
  return stage;
}
const work = (time, store_as, more = {}) => step("work", { input: { time }, store_as, ...more });
const group = { parallel_group: "g" };

test.each([
  ["steps in a row add up", [work("6s", "a"), work("6s", "b")], "failed", 10],
  ["steps side by side do not", [work("6s", "a", group), work("9s", "b", group), work("1s", "c")], "completed", 10],
  ["the longest of them counts", [work("6s", "a", group), work("9s", "b", group), work("2s", "c")], "failed", 10],
  ["a delay counts", [work("6s", "a"), work("1s", "b", { delay: "5s" })], "failed", 10],
])("in an invoke's timeout, %s", async (_, inner, status, at) => {
  const { result, seconds } = await timed(inner);
  const run = await result();
  expect([run.status, run.error?.code, Math.floor(seconds())]).toEqual([status, run.error ? "R401" : undefined, at]);
});

test.each([
  ["3s", "completed"],
  ["5s", "failed"],
])("an invoke's clock stands still while it is parked, and then goes on (%s more)", async (more, status) => {
  const { kit } = await timed([work("6s", "a"), gated("pay"), work(more, "b")]);
  const run = await kit.invoke("w");
  const { approvals } = await run.settled();
  await kit.clock.advance("1d");
  await kit.approvals.approve(approvals[0].approval_id);
  expect((await run.result()).status).toBe(status);
});

test("a run's own timeout still covers everything", async () => {
  const { result } = await timed([gated("pay")]);
  expect((await result("w", {}, { timeout: "1h" })).error.message).toContain("the run did not finish");
});

test("an accepted call has what is left of its timeout", async () => {
  const courier = { call: () => kit.clock.sleep("4s"), later: true };
  const project = {
    workflows: { w: [delegate("courier", { timeout: "10s" })] },
    agents: { courier: {} },
    handlers: [],
  };
  const { kit, result, seconds } = await kitOf(project, { agents: { courier } });
  expect([(await result()).error.reason, Math.floor(seconds())]).toEqual(["timeout", 10]);
});

test("a handler that blocks past its timeout has timed out", async () => {
  const run = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
  const world = await createWorld({
    workflows: { w: [step("spin", { timeout: "50ms" })] },
    handlers: [{ id: "spin", run }],
  });
  await world.worker();
  expect((await world.run("w")).error.reason).toBe("timeout");
});

const list = (items, timeout) => invoke("item", { timeout, "x-for-each": { items, as: "n", concurrency: 1 } });

test.each([
  [[1, 2], "completed", 8],
  [[1, 2, 3], "failed", 10.5],
])("a list's timeout counts the work of its items %j", async (items, status, at) => {
  const handlers = [{ id: "work", run: () => stage.kit.clock.sleep("4100ms") }];
  const stage = await kitOf({
    workflows: { w: [list(items, "10s")], item: { inputs: ["n"], steps: [step("work")] } },
    handlers,
  });
  expect((await stage.result()).status).toBe(status);
  expect(Math.abs(stage.seconds() - at)).toBeLessThanOrEqual(0.5);
});

test("and not the time in which they wait for a limit", async () => {
  const handlers = [{ id: "mail", rateLimit: { max: 1, per: "1m" }, run() {} }];
  const stage = await kitOf({
    workflows: { w: [list([1, 2], "10s")], item: { inputs: ["n"], steps: [step("mail")] } },
    handlers,
  });
  const run = await stage.kit.invoke("w");
  await stage.kit.clock.advance("30s");
  const [item] = await stage.kit.runs.list({ workflow: "item", status: "running", items: true });
  expect((await stage.kit.runs.show(item.run_id)).waiting_for).toEqual([{ kind: "limit", step: "mail" }]);
  expect([(await run.result()).status, stage.seconds()]).toEqual(["completed", 60]);
});

test("an idempotent call has its whole timeout again on the next worker", async () => {
  const world = await createWorld({
    workflows: { w: [delegate("ledger", { timeout: "2s" })] },
    agents: { ledger: { idempotent: true } },
  });
  world.outside.hold("ledger");
  const first = await world.worker();
  const run = await world.client.invoke("w");
  await world.outside.arrival("ledger");
  await first.close();
  world.outside.on("ledger", {});
  await passes(Date.now() + 2000);
  await world.worker();
  expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["ledger", "ledger"]]);
});
