// What only the test kit has: its clock and its scripts.
import { AsyncLocalStorage } from "node:async_hooks";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { createTestKit } from "invoq/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { Keyspace } from "../../src/store/memory/keyspace.js";
import { delegate, gated, invoke, step } from "../support/steps.js";
import { createWorld } from "../support/world.js";

const HOUR = 3_600_000;
const now = new Date("2030-01-01T00:00:00Z");

async function kitFor(steps, options = {}, project = {}) {
  const handlers = ["look", "pay"].map((id) => ({ id, run: () => ({}) }));
  const world = await createWorld({ workflows: { w: steps }, handlers, agents: { courier: {} }, ...project });
  const kit = await createTestKit({ catalog: join(world.dir, "catalog"), handlers, now, ...options });
  return {
    kit,
    world,
    hours: () => (kit.clock.now() - now) / HOUR,
    result: async () => (await kit.invoke("w")).result(),
  };
}

test("the clock moves only when it is told to, or when a test waits for a run", async () => {
  const { kit, hours } = await kitFor([step("look", { delay: "1d" }), step("pay", { delay: "1d" })]);
  const run = await kit.invoke("w", {}, { delay: "1h" });
  const done = async () => (await kit.runs.show(run.run_id)).steps_executed;
  await kit.clock.advance("24h");
  expect([hours(), await done()]).toEqual([24, []]);
  await kit.clock.set(new Date("2030-01-02T01:00:00Z"));
  expect(await done()).toEqual(["look"]);
  expect([(await run.result()).duration, hours()]).toEqual([`${48 * HOUR}ms`, 49]);
  await expect(kit.clock.set(now)).rejects.toThrow("cannot go back");
});

test("a slow agent times out and is rolled back, and again when it succeeds after all", async () => {
  const undone = [];
  const courier = { call: () => kit.clock.sleep("2h"), rollback: () => void undone.push(Math.round(hours())) };
  const { kit, hours, result } = await kitFor([delegate("courier", { timeout: "1h" })], { agents: { courier } });
  expect((await result()).error.reason).toBe("timeout");
  await kit.clock.advance("2h");
  expect(undone).toEqual([1, 2]);
});

test("one step's sleep does not rush another, which takes real time", async () => {
  const handlers = [
    { id: "look", run: () => Promise.race([{}, kit.clock.sleep("1h")]) },
    { id: "pay", run: () => setTimeout(20, {}) },
  ];
  const { kit, result } = await kitFor([step("look"), step("pay", { timeout: "2s" })], { handlers });
  expect((await result()).status).toBe("completed");
  await expect(kit.clock.sleep("1s")).rejects.toThrow("use clock.advance");
  await expect((await kit.invoke("w")).result({ signal: AbortSignal.abort() })).rejects.toThrow("aborted");
});

test("a step cannot sleep on the clock of another kit", async () => {
  const other = await kitFor([step("look")]);
  const handlers = [{ id: "look", run: () => other.kit.clock.sleep("1h") }];
  const { result } = await kitFor([step("look")], { handlers });
  expect((await result()).error.message).toContain("use clock.advance");
});

test("kits share one AsyncLocalStorage, as each would slow every later promise of the process", async () => {
  const runs = vi.spyOn(AsyncLocalStorage.prototype, "run");
  onTestFinished(() => runs.mockRestore());
  for (const { result } of [await kitFor([step("look")]), await kitFor([step("look")])]) await result();
  expect(new Set(runs.mock.contexts).size).toBe(1);
});

test.each([
  [{ concurrency: 2 }, [0, 0, 1, 1, 2]],
  [{ rate_limit: { max: 2, per: "3h" } }, [0, 0, 3, 3, 6]],
])("an agent's limit of %j holds, on the kit's clock", async (limit, expected) => {
  const starts = [];
  const courier = { call: () => (starts.push(hours()), kit.clock.sleep("1h")) };
  const project = { agents: { courier: { ...limit, timeout: "1d" } } };
  const { kit, hours, result } = await kitFor([delegate("courier")], { agents: { courier } }, project);
  await Promise.all(expected.map(result));
  expect(starts).toEqual(expected);
});

test.each([
  ["a list", step("pay", { delay: "1s" })],
  ["calls that wait for an agent", delegate("courier")],
])("the work for %s grows linearly", async (_, work) => {
  const workflows = {
    w: { inputs: ["list"], steps: [invoke("item", { "x-for-each": { items: "${list}", as: "n", concurrency: 400 } })] },
    item: { inputs: ["n"], steps: [work] },
  };
  const agents = { courier: { call: () => kit.clock.sleep("1s") } };
  const { kit } = await kitFor([], { agents }, { workflows, agents: { courier: { concurrency: 1 } } });
  const reads = vi.spyOn(Keyspace.prototype, "fields");
  onTestFinished(() => reads.mockRestore());
  const workFor = async (length) => {
    reads.mockClear();
    const run = await (await kit.invoke("w", { list: Array(length).fill(0) })).result();
    expect(run.result.item.result.completed).toBe(length);
    return reads.mock.calls.length;
  };
  expect(await workFor(400)).toBeLessThan(4.4 * (await workFor(100)));
});

test("an agent without a script is never reached", async () => {
  const { world, result } = await kitFor([delegate("courier")]);
  expect([(await result()).error.message, world.outside.log]).toEqual([expect.stringContaining("no script"), []]);
});

test("scripted approvers vote, by the same rules as anyone", async () => {
  const steps = [gated("look", { approver: { min_approvers: 2 } }), gated("pay")];
  const approvals = { look: { approve: ["dana", "eli"] }, pay: { reject: "eli", reason: "Too much." } };
  const { result } = await kitFor(steps, { approvals });
  expect(await result()).toMatchObject({ steps_executed: ["look"], error: { message: "rejected by eli: Too much." } });

  const strict = await kitFor(steps, { approvals }, { approvers: [{ name: "dana" }] });
  await expect(strict.result()).rejects.toThrow("eli is not in approvers.yaml");
});

test("a scripted rejection stops a list, on a clock that starts at zero", async () => {
  const workflows = {
    w: [invoke("item", { "x-for-each": { items: [1, 2], as: "n" } })],
    item: { inputs: ["n"], steps: [gated("pay")] },
  };
  const { kit } = await kitFor([], { approvals: { pay: { reject: "eli" } }, now: new Date(0) }, { workflows });
  const { invoke: start } = kit;
  expect((await (await start("w")).result()).error.reason).toBe("rejected");
});

test("waiting for a run that nothing can move says what it waits for", async () => {
  const { result } = await kitFor([gated("pay")]);
  await expect(result()).rejects.toThrow(/would wait for ever.*approval.*pay/);
});

test.each([
  [{ agents: { curier: { call() {} } } }, "did you mean 'courier'?"],
  [{ agents: { courier: () => {} } }, "agents.courier"],
  [{ approvals: { pya: { approve: "dana" } } }, "did you mean 'pay'?"],
  [{ approval: {} }, "approval"],
  [{ handlers: [] }, 'no capability "pay"'],
])("a mistake in the options is named: %j", async (options, message) => {
  await expect(kitFor([gated("pay")], options)).rejects.toThrow(message);
});
