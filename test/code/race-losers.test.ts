// Losers of a `Promise.race` that the function holds on to.
import { describe, expect, test } from "vitest";
import { load } from "../formats/dataset.js";
import { CENTURY } from "../formats/pauses.js";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { code, setUp } from "./support.js";

const GATED = { requiresApproval: true };
const ignore = () => {};

/** Approves whatever asks after two hours. */
async function approvingLate(body) {
  const { invoq, log, alerts } = await setUp("the test kit", code("w", body));
  await invoq.invoke("w");
  await invoq.clock.advance("2h");
  for (const { approval_id } of await invoq.approvals.list())
    await invoq.approvals.approve(approval_id, { as: "dana" });
  await invoq.clock.advance("2d");
  return { log, alerts: await alerts() };
}

describe.each([
  ["a call", (call) => call],
  ["what its then returns", (call) => call.then((it) => it)],
  ["an async helper", async (call) => await call],
])("%s with a catch", (_, wrap) => {
  test.each(["before", "after"])("from %s the race has lost all the same", async (when) => {
    const outcome = await approvingLate(async (_, flow) => {
      const paying = wrap(flow.step("pay", {}, GATED));
      if (when === "before") paying.catch(ignore);
      await Promise.race([paying, flow.sleep("1h")]);
      if (when === "after") paying.catch(ignore);
      await flow.step("mail");
      await flow.sleep("1d");
    });
    expect(outcome).toEqual({ log: ["mail"], alerts: [] });
  });

  test("has not lost once that is awaited", async () => {
    const outcome = await approvingLate(async (_, flow) => {
      const paying = wrap(flow.step("pay", {}, GATED));
      await Promise.race([paying, flow.sleep("1h")]);
      const caught = paying.catch(ignore);
      await flow.step("mail");
      await Promise.all([caught, flow.sleep("1d")]);
    });
    expect(outcome).toEqual({ log: ["mail", "pay"], alerts: [] });
  });
});

describe.each([
  ["returns", (call) => () => call],
  ["awaits", (call) => async () => ({ paid: await call })],
])("an earlier call that a branch of flow.race %s", (_, branchFor) => {
  test.each([
    ["has lost with it", false, ["mail"]],
    ["asks again once it is awaited", true, ["mail", "pay"]],
  ])("%s", async (_, isAwaited, log) => {
    const outcome = await approvingLate(async (_, flow) => {
      const paying = flow.step("pay", {}, GATED);
      await flow.race([branchFor(paying), () => flow.sleep("1h")]);
      await flow.step("mail");
      await Promise.all([isAwaited && paying, flow.sleep("1d")]);
    });
    expect(outcome).toEqual({ log, alerts: [] });
  });
});

test.each([
  ["an approval", (flow) => flow.step("pay", {}, GATED), [expect.stringContaining("standing (1): step 'w > ship'")]],
  ["an event", (flow) => flow.waitFor("go"), [expect.stringContaining("standing (1): step 'w > ship'")]],
  ["a last sleep", (flow) => flow.sleep("1d"), []],
])("the inbox says whether a transaction that loses at %s is left half done", async (_, wait, alerts) => {
  const outcome = await approvingLate(async (_, flow) => {
    const shipping = flow.transaction(async () => [await flow.step("ship"), await wait(flow)]);
    await Promise.race([shipping, flow.sleep("1h")]);
  });
  expect(outcome).toEqual({ log: ["ship"], alerts });
});

test("a call that a losing helper has yet to await does not act", async () => {
  const outcome = await approvingLate(async (_, flow) => {
    const slowly = async () => {
      const paying = flow.step("pay", {}, GATED);
      await flow.sleep("3h");
      await paying;
    };
    await Promise.race([slowly(), flow.sleep("1h")]);
    await flow.step("mail");
  });
  expect(outcome).toEqual({ log: [], alerts: [expect.stringContaining("Write flow.race")] });
});

test("what follows a sleep that nothing had awaited is not taken for a loser's", async () => {
  const outcome = await approvingLate(async (_, flow) => {
    const later = flow.sleep("1h");
    await Promise.race([flow.step("look"), (async () => await flow.sleep("1d"))()]);
    await flow.step("mail");
    await later;
    await flow.step("pay", {}, GATED);
  });
  expect(outcome).toEqual({ log: ["look", "mail", "pay"], alerts: [] });
});

test("where the losers cannot be told, a run that began in format 2 goes on, and a new one waits", async () => {
  const racing = code("code_race", async (_, flow) => {
    const wait = (type) => flow.waitFor(type, { timeout: CENTURY });
    await Promise.race(["left", "right"].map(wait));
    await Promise.race([Promise.all(["up", "down"].map(wait)), flow.sleep("1ms")]);
    await flow.sleep("1ms");
  });
  const world = await createWorld({ handlers: [racing] });
  const { client } = world;
  await load(world, 2, "pauses");
  await world.worker({ handlers: [racing] });
  await client.events.send("left", {});
  expect((await (await client.runs.handle("code_race")).result()).status).toBe("completed");

  const run = await client.invoke("code_race");
  await world.reaches(run, ({ waiting_for }) => waiting_for.length === 2);
  await client.events.send("left", {});
  await until(async () => (await client.inbox.list()).some(({ message }) => message.includes("Write flow.race")));
});

describe("the approvals of a list that has lost", () => {
  const item = code("item", (_, flow) => flow.step("pay", {}, GATED));
  const racing = async (then) => {
    const workflow = code("w", async (_, flow) => {
      const list = flow.forEach(item, [{}]);
      await Promise.race([list, flow.sleep("1h")]);
      await flow.step("mail");
      await flow.sleep("1h");
      await then(list);
    });
    const stage = await setUp("the test kit", [item, workflow]);
    const run = await stage.invoq.invoke("w");
    await stage.invoq.clock.advance("90m");
    const [{ approval_id }] = await stage.invoq.approvals.list();
    const approve = () => stage.invoq.approvals.approve(approval_id, { as: "dana" });
    await expect(approve()).rejects.toThrow("has lost a race");
    await stage.invoq.clock.advance("1h");
    return { ...stage, run, approve };
  };

  test("are withdrawn when the function returns", async () => {
    const { invoq, run, log } = await racing(ignore);
    expect([(await run.result()).status, log, await invoq.approvals.list()]).toEqual(["completed", ["mail"], []]);
  });

  test("can be given once it is awaited again", async () => {
    const { run, log, approve } = await racing((list) => list);
    await approve();
    expect([(await run.result()).status, log]).toEqual(["completed", ["mail", "pay"]]);
  });
});
