// Changed and non-deterministic code, and what a worker keeps of a function.
import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { code, setUp } from "./support.js";

const GATED = { requiresApproval: true };
const original = async (_, flow) => {
  await flow.step("pay", { n: 1 });
  await flow.step("look", { n: 2 }, GATED);
  await flow.step("ship", { n: 3 });
};

/** Parks runs of `original`, replaces their worker by one with these handlers, and approves. */
async function deploy(definitions, count = 1) {
  const stage = await setUp("real workers", code("w", original, { onFail: "rollback" }));
  const { world, capabilities } = stage;
  const runs = await Promise.all(Array.from({ length: count }, () => world.run("w")));
  await stage.worker.close();
  const start = (list) => world.worker({ handlers: [...capabilities, ...list] });
  const worker = await start(definitions);
  for (const { approvals } of runs) await world.client.approvals.approve(approvals[0].approval_id, { as: "dana" });
  return { ...stage, runs, start: (list) => worker.close().then(() => start(list)) };
}

test.each([
  [
    "calls something else",
    (_, flow) => flow.step("mail"),
    "call 1 was flow.step 'pay', and now it is flow.step 'mail'",
  ],
  ["passes another input", (_, flow) => flow.step("pay", { n: 9 }), "call 1, flow.step 'pay', has other input (n)"],
  ["returns early", (_, flow) => flow.step("pay", { n: 1 }), "call 2 was flow.step 'look', and now it makes none"],
  ["throws", () => Promise.reject(new Error("Oops.")), "call 1 was flow.step 'pay', and now it fails"],
  ["makes one more", (_, flow) => Promise.all([original(_, flow), flow.step("mail")]), "call 2 was not made yet"],
])("when new code %s, nothing acts, one alert says where, and matching code goes on", async (_, changed, message) => {
  const { world, runs, start, log } = await deploy([code("w", changed, { onFail: "rollback" })], 2);
  for (const run of runs) {
    const { waiting_for } = await world.reaches(run, ({ waiting_for }) => waiting_for[0]?.reason);
    expect(waiting_for).toMatchObject([{ kind: "worker", reason: expect.stringContaining(message) }]);
  }
  expect(await world.client.inbox.list()).toMatchObject([{ count: 2, message: expect.stringContaining(message) }]);
  expect(log.toSorted()).toEqual(["look 2", "look 2", "pay 1", "pay 1"]);

  await start([code("w", original, { onFail: "rollback" })]);
  for (const run of runs) expect((await world.result(run)).status).toBe("completed");
  expect([log.slice(4), await world.client.inbox.list()]).toEqual([["ship 3", "ship 3"], []]);
});

test("a run stays on its version, and new runs get the highest", async () => {
  const next = code("w", (_, flow) => flow.step("mail"), { version: 10 });
  const { world, runs, start, log } = await deploy([next]);
  await world.reaches(runs[0], ({ waiting_for }) => waiting_for[0]?.reason?.includes("version 1 of its code"));
  await start([next, code("w", original, { version: 9 }), code("w", original)]);
  expect((await world.result(runs[0])).status).toBe("completed");
  await world.run("w");
  expect(log.slice(2)).toEqual(["ship 3", "mail"]);
});

test("code may change past its recorded calls, and call a new capability under that one's flags", async () => {
  const added = { id: "refund", mutation: true, requiresApproval: true, run: () => ({}) };
  const longer = async (input, flow) => (await original(input, flow), flow.step(added.id));
  const { world, runs } = await deploy([added, code("w", longer)]);
  await world.approve("refund");
  expect((await world.result(runs[0])).effects.map(({ step }) => step)).toEqual(["pay", "ship", "refund"]);
});

test("but a run waits rather than fail for a workflow that is newer than itself", async () => {
  const longer = async (input, flow) => (await original(input, flow), flow.invoke("new"));
  const { world, runs } = await deploy([code("new", async () => 1), code("w", longer)]);
  const { effects } = await world.reaches(runs[0], ({ waiting_for }) =>
    waiting_for[0]?.reason?.includes("invokes 'new'"),
  );
  expect(effects.map(({ status }) => status)).toEqual(["stands", "stands"]);
});

test.each([
  ["Date.now()", (flow) => flow.step("pay", { n: Date.now() })],
  ["today's date", (flow) => flow.step("pay", { n: new Date().toISOString().slice(0, 10) })],
  ["Math.random()", (flow) => flow.step("pay", { n: Math.random() })],
  [
    "a deadline by the system clock",
    async (flow) => {
      const deadline = Date.now() + 60_000;
      await flow.step("look");
      if (Date.now() < deadline) await flow.step("pay");
    },
  ],
])("the test kit catches %s before it acts", async (_, stray) => {
  const { result, log } = await setUp(
    "the test kit",
    code("w", (_, flow) => stray(flow)),
  );
  await expect(result()).rejects.toThrow(/does not do the same twice: call \d.*Use flow\.now\(\)/);
  expect([log.filter((line) => line !== "look"), Date.now() - performance.timeOrigin < 86_400_000]).toEqual([[], true]);
});

test("the time is that of the last outcome, and random numbers differ between runs", async () => {
  const { result } = await setUp(
    "the test kit",
    code("w", async (_, flow) => {
      const began = flow.now();
      await flow.sleep("7d");
      return { days: (flow.now() - began) / 86_400_000, numbers: [flow.random(), flow.random()] };
    }),
  );
  const results = [(await result()).result, (await result()).result];
  const numbers = results.flatMap(({ numbers }) => numbers);
  expect([results[0].days, new Set(numbers).size, numbers.every((n) => n >= 0 && n < 1)]).toEqual([7, 4, true]);
});

test("a worker goes on with the function that it has, and holds nothing of a parked one whose history is short", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const locals = [];
  const body = async (_, flow) => {
    const local = { total: 0 };
    locals.push(new WeakRef(local));
    for (let n = 0; n < 30; n++) local.total += (await flow.step("look", { n })).n;
    await flow.step("pay", {}, GATED);
    return local.total;
  };
  const { world } = await setUp("real workers", code("w", body));
  const run = await world.run("w");
  expect(locals).toHaveLength(1);
  await until(() => (collect(), locals[0].deref() === undefined));
  await world.approve();
  expect((await world.result(run)).result).toBe(435);
});

test("a worker that is killed leaves the run to another, which repeats no effect and has the same race", async () => {
  const world = await createWorld({ capabilities: { slow: {}, quick: {}, pay: { mutation: true }, look: {} } });
  world.write("workers/remote.mjs", readFileSync(`${world.dir}/workers/handlers.mjs`));
  world.write(
    "workers/handlers.mjs",
    `import remote from "./remote.mjs";
export default [...remote, { kind: "workflow", id: "w", async run(_, flow) {
  const winner = await Promise.race(["slow", "quick"].map((id) => flow.step(id).then(() => id)));
  await flow.step("pay", { winner });
  await flow.step("look");
  return winner;
} }, { kind: "workflow", id: "careless", async run(_, flow) {
  [1].forEach(async () => { await flow.step("quick"); throw new Error("Lost."); });
} }, { kind: "workflow", id: "late", async run(_, flow) {
  const failing = (async () => { throw new Error("Caught."); })();
  await flow.step("quick");
  return failing.catch(({ message }) => message);
} }];`,
  );
  const [releaseSlow, releaseLook] = ["slow", "look"].map((name) => world.outside.hold(name));
  const worker = await world.workerProcess();
  const run = await world.client.invoke("w");
  await world.outside.arrival("look");
  releaseSlow({});
  await world.reaches(run, ({ steps_executed }) => steps_executed.includes("slow"));
  await worker.kill();
  releaseLook({});
  await world.workerProcess();
  expect([(await run.result()).result, world.outside.all("pay").length]).toEqual(["quick", 1]);

  // An error in a branch that nobody awaits is not passed over, and one that is awaited late is no such error.
  expect([(await world.run("careless")).error.message, (await world.run("late")).result]).toEqual(["Lost.", "Caught."]);
});
