// A bug or a limit suspends a run, and all that it did stands.
import { defineWorkflow } from "invoq";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { delegate, gated, invoke, onError, step } from "../support/steps.js";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { code, deployed, onKit, ROLLBACK, sleepOnKit, suspensionOf } from "./support.js";

const GATED = { requiresApproval: true };
const afterPaying = (body, members?) =>
  code(async (input, flow) => (await flow.step("pay"), body(input, flow)), members);
const isSuspended = ({ status }) => status === "suspended";

describe.each([
  ["YAML", { w: [step("pay"), gated("look"), step("ship", { input: { to: "Oslo" } })] }],
  ["code", afterPaying(async (_, flow) => (await flow.step("look", {}, GATED), flow.step("ship", { to: "Oslo" })))],
])("in %s, a deploy while runs wait for approval", (_, workflow) => {
  const parked = async (count = 1, changes = {}) => {
    const stage = await deployed(workflow, changes);
    const runs = await Promise.all(Array.from({ length: count }, () => stage.settled({}, ROLLBACK)));
    const approve = async () => {
      for (const { approval_id } of await stage.client.approvals.list())
        await stage.client.approvals.approve(approval_id, { as: "dana" });
    };
    return { ...stage, runs, run: runs[0], approve };
  };

  test("that adds a required field suspends them with one alert, and the next deploy completes them", async () => {
    const { world, client, runs, log, deploy, approve, alerts } = await parked(3);
    // The new catalog's own workflow is in order.
    const next = "run" in workflow ? workflow : { w: [step("pay")] };
    await deploy(next, { ship: { input: z.object({ to: z.string(), zip: z.string() }) } });
    await approve();
    for (const run of runs)
      expect(suspensionOf(await world.reaches(run, isSuspended))).toMatchObject({
        step: "ship",
        reason: "invalid_input",
      });
    expect(await client.inbox.list()).toMatchObject([{ count: 3, message: expect.stringContaining("zip") }]);
    expect(await client.runs.count({ status: "suspended" })).toBe(3);

    await deploy(next, { ship: { input: z.object({ to: z.string(), zip: z.string().optional() }) } });
    for (const run of runs) expect((await world.result(run)).status).toBe("completed");
    expect([log.toSorted(), await alerts()]).toEqual([
      ["look", "pay", "ship"].flatMap((name) => [name, name, name]),
      [],
    ]);
  });

  test("that makes a step need approval has it ask", async () => {
    const { world, run, log, deploy, approve } = await parked();
    await deploy(workflow, { ship: GATED });
    await approve();
    await world.approval("ship");
    expect(log).toEqual(["pay", "look"]);
    await world.approve("ship");
    expect([(await world.result(run)).status, log]).toEqual(["completed", ["pay", "look", "ship"]]);
  });

  test("that makes a step an effect has it undone like one", async () => {
    const { world, client, run, log, deploy, approve } = await parked();
    await deploy(workflow, { look: { compensate: () => void log.push("undo look") } });
    await approve();
    await world.result(run);
    await client.runs.rollback(run.run_id, { as: "dana" });
    await until(() => log.includes("undo pay"));
    expect(log).toEqual(["pay", "look", "ship", "undo ship", "undo look", "undo pay"]);
  });

  test.each([
    ["no longer idempotent", { idempotent: true }, {}],
    ["need a checkpoint", {}, { requiresCheckpoint: true }],
  ])("that makes a step %s does not stop it", async (_, before, after) => {
    const { world, run, log, deploy, approve } = await parked(1, { ship: before });
    await deploy("run" in workflow ? workflow : { w: [step("pay")] }, { ship: after });
    await approve();
    expect([(await world.result(run)).status, log]).toEqual(["completed", ["pay", "look", "ship"]]);
  });
});

test("a value that the handler's own rule refuses still fails its step", async () => {
  const { settled, log } = await onKit(
    afterPaying((_, flow) => flow.step("ship", { kilos: 900 })),
    { ship: { input: z.object({ kilos: z.number().max(30) }) } },
  );
  expect([(await settled()).error.reason, log]).toEqual(["invalid_input", ["pay", "undo pay"]]);
});

test("a value of the wrong type suspends only a run that has paid, and a missing field any", async () => {
  const changes = { ship: { input: z.object({ kilos: z.number() }) } };
  const body = (_, flow) => flow.step("ship", { kilos: "9" });
  const statusOf = async (workflow) => (await (await onKit(workflow, changes)).settled()).status;
  expect([await statusOf(afterPaying(body)), await statusOf(code(body))]).toEqual(["suspended", "failed"]);
  expect(await statusOf(code((_, flow) => flow.step("ship", { kilo: 9 })))).toBe("suspended");
});

test("the tries of a suspended step do not add up to its timeout", async () => {
  const { kit, log } = await onKit(
    afterPaying((_, flow) => flow.step("look", {}, { timeout: "5s" })),
    { look: { run: () => sleepOnKit("3s").then(() => new Map()) } },
  );
  const { run_id } = await kit.invoke("w");
  await kit.clock.advance("2h");
  expect([(await kit.runs.show(run_id)).status, log.includes("undo pay")]).toEqual(["suspended", false]);
});

describe("a function", () => {
  test.each([
    ["throws a TypeError", (input) => input.customer.name, "(reading 'name') (suspension.test.ts:"],
    ["throws a ReferenceError", () => new Function("return totl")(), "totl is not defined"],
    ["gives flow a wrong argument", (_, flow) => flow.sleep("soon"), "flow.sleep"],
    [
      "catches what a wrong argument throws",
      async (_, flow) => {
        try {
          await flow.step("ship", {}, { retyr: 1 });
        } catch {
          return flow.step("mail");
        }
      },
      "retyr",
    ],
    ["names a capability that nobody has", (_, flow) => flow.step("shipp"), "ship"],
    ["names a workflow that nobody has", (_, flow) => flow.invoke("nowhere"), "nowhere"],
    [
      "has a bug in a transaction",
      (input, flow) => flow.transaction(async () => (await flow.step("ship"), input.customer.name)),
      "TypeError",
    ],
    ["returns what cannot be stored", () => ({ total: 1n }), "total"],
  ])("that %s is suspended", async (_, body, message) => {
    const { settled, log, alerts } = await onKit(afterPaying(body));
    expect(suspensionOf(await settled()).message).toContain(message);
    expect([log.filter((name) => name !== "ship"), await alerts()]).toEqual([
      ["pay"],
      [expect.stringContaining("all that it did stands")],
    ]);
  });

  test("goes on by itself after a deploy that mends it", async () => {
    const { world, settled, deploy, log, alerts } = await deployed(afterPaying((input) => input.customer.name));
    const run = await settled();
    await deploy(afterPaying((_, flow) => flow.step("ship")));
    expect([(await world.result(run)).status, log, await alerts()]).toEqual(["completed", ["pay", "ship"], []]);
  });

  test("is not told twice of the same bug, however often it is tried", async () => {
    const { kit, settled, resume } = await onKit(afterPaying((input) => input.customer.name));
    const notices = [];
    kit.subscribe({ group: "test", types: ["run.suspended", "inbox"] }, ({ type }) => void notices.push(type));
    const run = await settled();
    await kit.clock.advance("2h");
    expect(notices.toSorted()).toEqual(["inbox", "run.suspended"]);
    expect((await resume(run)).status).toBe("suspended");
  });

  test("is undone as onFail says once a person gives up, and can then be retried", async () => {
    const { client, settled, cancel, deploy, log, alerts } = await deployed(
      afterPaying((input) => input.customer.name),
    );
    const run = await cancel(await settled());
    expect([run.status, log, await alerts()]).toEqual(["cancelled", ["pay", "undo pay"], []]);
    await deploy(afterPaying(() => "done"));
    expect((await (await client.runs.retry(run.run_id, { as: "dana" })).result()).result).toBe("done");
  });

  test("that is nested suspends the whole run, and no catch above it takes that for a failure", async () => {
    const inner = defineWorkflow({ id: "inner", run: (input) => input.customer.name });
    const { settled, log } = await onKit([
      inner,
      afterPaying((_, flow) => flow.invoke(inner).catch(() => flow.step("mail"))),
    ]);
    expect([suspensionOf(await settled()).step, log]).toEqual(["inner", ["pay"]]);
  });

  test("that throws on purpose still fails, and is undone", async () => {
    const { settled, log } = await onKit(afterPaying(() => Promise.reject(new Error("out of stock"))));
    expect([(await settled()).status, log]).toEqual(["failed", ["pay", "undo pay"]]);
  });

  test("does not wait for a date that has passed", async () => {
    const { settled } = await onKit(
      afterPaying(async (_, flow) => {
        await flow.sleep(`${-5000}ms`);
        return flow.waitFor("paid", { timeout: "-1d" });
      }),
    );
    expect(await settled()).toMatchObject({ status: "completed", result: null });
  });

  test("makes result() in the test kit throw, since no deploy will come", async () => {
    const { kit } = await onKit(afterPaying((input) => input.customer.name));
    await expect((await kit.invoke("w")).result()).rejects.toThrow(/suspended.*TypeError/);
  });
});

describe("an effect that has succeeded", () => {
  const shipping = afterPaying((_, flow) => flow.step("ship"));

  test.each([
    ["is too large", { run: () => "x".repeat(5_000_000) }],
    ["does not fit its schema", { run: () => ({ id: 7 }), output: z.object({ id: z.string() }) }],
    ["is no JSON", { run: () => new Map() }],
  ])("stands if its output %s, until a person gives it one", async (_, ship) => {
    const { kit, settled, resume, log, alerts } = await onKit(shipping, { ship });
    const run = await settled();
    await kit.clock.advance("2d");
    expect(suspensionOf(run)).toMatchObject({
      reason: "invalid_output",
      takes: ["output"],
      remedy: expect.stringContaining("--output"),
    });
    await expect(resume(run)).rejects.toThrow("must not start again");
    await expect(resume(run, { notHappened: true })).rejects.toThrow("known to have happened");
    expect((await resume(run, { output: { id: "s1" } })).result).toEqual({ id: "s1" });
    expect([log, await alerts()]).toEqual([["pay", "ship"], []]);
  });

  const besideFailure = (_, flow) => Promise.all([flow.step("ship"), flow.sleep("1h").then(() => flow.step("look"))]);
  const inner = defineWorkflow({ id: "inner", run: besideFailure });
  test.each([
    ["the run's timeout", (_, flow) => flow.step("ship"), { timeout: "1h" }],
    ["another step's failure", besideFailure, {}],
    ["the failure of its nested run, which is caught", (_, flow) => flow.invoke(inner).catch(() => null), {}],
  ])("stands without onFail, and is named, if its suspension ends with %s", async (_, body, options) => {
    const changes = { ship: { run: () => new Map() }, look: { run: () => Promise.reject(new Error("down")) } };
    const { kit, log, alerts } = await onKit([inner, code(body, { onFail: undefined })], changes);
    await kit.invoke("w", {}, options);
    await kit.clock.advance("2h");
    expect(log).not.toContain("undo ship");
    expect(await alerts()).toEqual([expect.stringMatching(/effects standing.*ship/)]);
  });

  test("is undone if it is suspended when it loses a race", async () => {
    const racing = code((_, flow) => flow.race([() => flow.step("ship"), () => flow.sleep("1h")]));
    const { kit, log, alerts } = await onKit(racing, { ship: { run: () => new Map() } });
    await kit.invoke("w");
    await kit.clock.advance("2h");
    expect([log, await alerts()]).toEqual([["ship", "undo ship"], []]);
  });

  test("is undone with the rest if a person gives up", async () => {
    const { settled, cancel, log } = await onKit(shipping, { ship: { run: () => new Map() } });
    await cancel(await settled());
    expect(log).toEqual(["pay", "ship", "undo ship", "undo pay"]);
  });

  test.each([["Sent."], [0], [false], [null], [[1, 2]], [""]])(
    "may return %j, which a retry reuses and an undo gets",
    async (output) => {
      const undone = [];
      let isDown = true;
      const workflow = code(async (_, flow) => ({ got: await flow.step("ship"), more: await flow.step("look") }), {
        onFail: undefined,
      });
      const changes = {
        ship: { run: () => output, compensate: (what) => void undone.push(what.output) },
        look: { run: () => (isDown ? Promise.reject(new Error("down")) : 1) },
      };
      for (const workflows of [workflow, { w: [step("ship"), step("look")] }]) {
        isDown = true;
        const { kit, settled, log } = await onKit(workflows, changes);
        const failed = await settled();
        isDown = false;
        const { run_id, result } = await (await kit.runs.retry(failed.run_id, { as: "dana" })).result();
        expect([Object.values(result), log]).toEqual([
          [output, 1],
          ["ship", "look", "look"],
        ]);
        await kit.runs.rollback(run_id, { as: "dana" });
        await kit.clock.advance("1s");
      }
      expect(undone).toEqual([output, output]);
    },
  );
});

describe("in YAML, what invoq objects to", () => {
  const lacking = step("ship", { input: { to: "Dear ${look_out.name}" } });
  const look = step("look", { store_as: "look_out" });
  const list = invoke("inner", { "x-for-each": { items: "${look_out.name}", as: "n" } });
  const keyed = { inputs: ["n"], "x-concurrency": [{ key: "c-${n}", limit: 1 }], steps: [step("ship")] };

  test.each([
    ["a missing value", lacking],
    ["items that are no list", list],
    ["a missing concurrency key", invoke("inner", { input: { n: "${look_out.name}" } })],
  ])("suspends a run that has paid, and fails one that has not: %s", async (_, last) => {
    const paid = await onKit({ w: [look, step("pay"), last], inner: keyed });
    expect([(await paid.settled({}, ROLLBACK)).status, paid.log]).toEqual(["suspended", ["look", "pay"]]);
    expect((await (await onKit({ w: [look, last], inner: keyed })).settled()).status).toBe("failed");
  });

  test("can be passed with an output", async () => {
    const { settled, resume, log } = await onKit({ w: [look, step("pay"), lacking, step("mail")] });
    expect([(await resume(await settled(), { output: {} })).status, log]).toEqual([
      "completed",
      ["look", "pay", "mail"],
    ]);
  });

  test("is a failure where the author has said what a failure leads to", async () => {
    const { settled } = await onKit({ w: [look, step("pay"), { ...lacking, ...onError("stop") }] });
    expect((await settled()).error.reason).toBe("missing_value");
  });
});

describe("an outage", () => {
  test("that fails a charge and its undo is waited out, and then the catch runs", async () => {
    let isDown = true;
    const api = () => (isDown ? Promise.reject(new Error("503")) : {});
    const workflow = code((_, flow) => flow.step("pay").catch(() => flow.step("mail")));
    const { kit, log, alerts } = await onKit(workflow, { pay: { run: api, compensate: api } });
    const run = await kit.invoke("w");
    await kit.clock.advance("10m");
    expect(log).toEqual(["pay"]);
    isDown = false;
    expect([(await run.result()).status, log, await alerts()]).toEqual(["completed", ["pay", "mail"], []]);
  });

  test("leaves a mail with compensate: false standing, and tells nobody", async () => {
    const workflow = afterPaying(async (_, flow) => {
      await flow.step("mail");
      throw new Error("out of stock");
    });
    const { kit, settled, log, alerts } = await onKit(workflow, { mail: { compensate: false } });
    const run = await settled();
    expect([run.rollback_status, log, await alerts(), await kit.rollbacks.list()]).toEqual([
      "completed",
      ["pay", "mail", "undo pay"],
      [],
      [],
    ]);
    await (await kit.runs.retry(run.run_id, { as: "dana" })).result();
    expect(log.filter((name) => name === "mail")).toHaveLength(1);
  });
});

test("an agent's reply that is too large is not rolled back, in a workflow or in a call of its own", async () => {
  const world = await createWorld({ workflows: { w: [delegate("courier")] }, agents: { courier: {} } });
  world.outside.on("courier", { text: "x".repeat(5_000_000) });
  await world.worker();
  for (const handle of [await world.client.invoke("w"), await world.client.invokeAgent("courier", "Go.")]) {
    await handle.settled();
    const { run_id, suspension } = await world.client.runs.show(handle.run_id);
    await world.client.runs.resume(run_id, { output: { parcel: 7 } });
    expect([suspension.reason, JSON.stringify(await handle.result())]).toEqual([
      "invalid_output",
      expect.stringContaining('"parcel":7'),
    ]);
  }
  expect(world.outside.log).toEqual(["courier", "courier"]);
});
