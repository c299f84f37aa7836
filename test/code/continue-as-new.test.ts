import { FlowError } from "invoq";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { until } from "../support/until.js";
import { code, fail, setUp, STAGES } from "./support.js";

/** It pays once in each run, and goes on at each `next`. */
const rounds = (members = {}) =>
  code(
    "w",
    async ({ n = 0, ...rest }, flow) => {
      await flow.step("pay", { n });
      const { type } = await flow.receive(["next", "stop", "fail"]);
      if (type === "fail") await flow.step("ship");
      return type === "stop" ? { n, version: members.version } : flow.continueAsNew({ n: n + 1, ...rest });
    },
    members,
  );

describe.each(STAGES)("%s", (stage) => {
  const sendAll = async (invoq, id, ...types) => {
    for (const type of types) await invoq.runs.send(id, type);
  };
  const paid = (log, entry) => until(() => log.includes(entry));

  test("it keeps the caller's id, tags and mailbox, and a handle's result follows it", async () => {
    const keys = [];
    const does = { pay: (_, { idempotencyKey }) => void keys.push(idempotencyKey) };
    const { invoq, log, alerts } = await setUp(stage, rounds(), { does });
    const ended = [];
    invoq.subscribe({ group: "g", types: ["run.ended"] }, ({ status }) => void ended.push(status));
    const options = { id: "r", tags: { customer: "c7" }, as: "shop", priority: "high" };
    const run = await invoq.invoke("w", {}, options);
    await sendAll(invoq, run.run_id, "next", "next", "next", "stop");
    const last = await run.result();
    expect(last).toMatchObject({
      id: "r",
      tags: options.tags,
      requested_by: "shop",
      priority: "high",
      input: { n: 3 },
    });
    expect([last.run_id, last.continued_from, last.steps_executed]).toEqual([
      `${run.run_id}x3`,
      `${run.run_id}x2`,
      ["pay", "receive"],
    ]);
    expect([log.length, new Set(keys).size, await alerts()]).toEqual([4, 4, []]);
    expect(await invoq.runs.show(run.run_id)).toMatchObject({
      status: "continued",
      continued_as: `${run.run_id}x1`,
      rollback_status: null,
      unread_messages: [],
    });
    expect(await invoq.invoke("w", {}, options)).toMatchObject({ run_id: last.run_id, created: false });
    expect((await invoq.runs.show(run.run_id.slice(0, 10))).run_id).toBe(last.run_id);
    expect(await invoq.runs.count({ status: "continued", tags: options.tags })).toBe(3);
    await until(() => ended.length > 0);
    expect(ended).toEqual(["completed"]);
  });

  test("what earlier runs did stands when a later one fails, and a person can still roll each back", async () => {
    const workflow = rounds({ onFail: "rollback", concurrency: 1 });
    const { invoq, log, does, retry } = await setUp(stage, workflow, { does: { ship: fail("Closed.") } });
    const run = await invoq.invoke("w", {}, { id: "r" });
    await sendAll(invoq, "r", "next", "next");
    await paid(log, "pay 2");
    expect((await invoq.runs.rollback(run.run_id)).rollback_status).toBe("completed");
    await expect(invoq.runs.retry(run.run_id)).rejects.toThrow(`it has continued as ${run.run_id}x1`);
    await sendAll(invoq, "r", "fail");
    const failed = await run.result();
    expect(log.slice(3)).toEqual(["undo pay 0", "ship", "undo ship", "undo pay 2"]);

    delete does.ship;
    const retried = retry(failed);
    await paid(log, "pay 3");
    await sendAll(invoq, "r", "stop");
    expect((await retried).result).toEqual({ n: 3 });
  });

  test("it keeps its slot ahead of those who wait, and gives up one whose key has changed", async () => {
    const workflow = code(
      "w",
      async ({ name, key }, flow) => {
        await flow.step("look", { n: `${name} ${key}` });
        const { type, data } = await flow.receive(["next", "stop"]);
        return type === "stop" ? {} : flow.continueAsNew({ name, key, ...data });
      },
      { input: z.object({ name: z.string(), key: z.string() }), concurrency: { limit: 1, key: "${key}" } },
    );
    const { invoq, log } = await setUp(stage, workflow);
    await invoq.invoke("w", { name: "a", key: "x" }, { id: "a" });
    await paid(log, "look a x");
    const waiter = await invoq.invoke("w", { name: "b", key: "x" }, { id: "b", message: { type: "stop" } });
    await until(async () => (await invoq.runs.show("b")).waiting_for[0].kind === "place");
    await sendAll(invoq, "a", "next", "next");
    await invoq.runs.send("a", "next", { key: "y" });
    await waiter.result();
    await paid(log, "look a y");
    expect([log.slice(0, 3), log.slice(3).sort()]).toEqual([Array(3).fill("look a x"), ["look a y", "look b x"]]);
  });

  test("a cancel by any of its ids stops the latest run, and so does the timeout", async () => {
    const workflow = code("w", async (_, flow) => flow.sleep("20ms").then(() => flow.continueAsNew()));
    const { invoq, result } = await setUp(stage, workflow);
    const run = await invoq.invoke("w");
    expect(await result({}, { timeout: "300ms" })).toMatchObject({ error: { reason: "timeout" } });
    await until(async () => (await invoq.runs.show(run.run_id)).status === "continued");
    await invoq.runs.cancel(run.run_id);
    expect((await run.result()).status).toBe("cancelled");
  });

  test("a cancel and a message that come while its losers are being undone reach the next run", async () => {
    const workflow = code("w", async (_, flow) => {
      const losing = () => flow.transaction(() => flow.step("pay").then(() => flow.sleep("1d")));
      await flow.race([losing, () => flow.receive("next")]);
      return flow.continueAsNew();
    });
    let release;
    const does = { "undo pay": () => new Promise((resolve) => (release = resolve)) };
    const { invoq, log } = await setUp(stage, workflow, { does });
    const run = await invoq.invoke("w", {}, { id: "r" });
    await until(async () => (await invoq.runs.show("r")).waiting_for.some(({ kind }) => kind === "time"));
    await sendAll(invoq, "r", "next");
    await paid(log, "undo pay");
    await sendAll(invoq, "r", "late");
    await invoq.runs.cancel("r");
    release();
    expect(await run.result()).toMatchObject({
      status: "cancelled",
      continued_from: run.run_id,
      unread_messages: [{ type: "late" }],
    });
    expect(log).toEqual(["pay", "undo pay"]);
  });

  test("a receive that is still open leaves its message to the next run", async () => {
    const workflow = code("w", async ({ isSecond }, flow) => {
      if (isSecond) return flow.receive("a");
      void flow.receive("a").then(() => flow.step("mail"));
      void flow.step("look");
      return flow.continueAsNew({ isSecond: true });
    });
    const { invoq, log, does } = await setUp(stage, workflow);
    does.look = () => invoq.runs.send("r", "a", 7);
    const run = await invoq.invoke("w", {}, { id: "r" });
    expect([(await run.result()).result.data, log]).toEqual([7, ["look"]]);
  });

  test("a wrong use suspends the run before anything acts", async () => {
    const inner = code("inner", (_, flow) => flow.continueAsNew());
    const uses = [
      (flow) => flow.continueAsNew({ n: "one" }),
      (flow) => flow.continueAsNew({ n: 0 }).then(() => flow.step("pay")),
      (flow) => flow.invoke(inner),
      (flow) => flow.forEach(inner, [{}]),
    ];
    const workflow = code("w", ({ n }, flow) => uses[n](flow), { input: z.object({ n: z.int() }) });
    const { settled, log } = await setUp(stage, [workflow, inner]);
    const runs = await Promise.all(uses.map((_, n) => settled({ n })));
    expect([log, ...runs.map(({ suspension }) => suspension.message)]).toEqual([
      [],
      expect.stringMatching(/version 1 does not take it: input.n/),
      expect.stringContaining("it comes after flow.continueAsNew"),
      expect.stringContaining("a nested run or an item cannot continue"),
      "1 of its 1 items is suspended",
    ]);
  });

  test("erasing one erases all, once the last has ended", async () => {
    const { invoq, log } = await setUp(stage, rounds());
    const run = await invoq.invoke("w", {}, { id: "r", tags: { customer: "c7" } });
    await sendAll(invoq, "r", "next", "next");
    await paid(log, "pay 2");
    await expect(invoq.runs.erase(run.run_id)).rejects.toThrow(`${run.run_id}x2 is `);
    await sendAll(invoq, "r", "stop");
    await run.result();
    expect(await invoq.runs.erase({ tags: { customer: "c7" } })).toEqual({ matched: 3, done: 3, refused: [] });
    expect(await invoq.runs.count()).toBe(0);
  });
});

test("it takes the newest version, and the filter says when the old one can go", async () => {
  const [first, second] = [rounds({ version: 1 }), rounds({ version: 2 })];
  const { world, capabilities, log } = await setUp("real workers", first);
  const { runs } = world.client;
  const run = await world.client.invoke("w", {}, { id: "r" });
  await until(() => log.length === 1);
  await world.worker({ handlers: [...capabilities, first, second] });
  const counts = () => Promise.all([1, 2].map((codeVersion) => runs.count({ workflow: "w", codeVersion })));
  expect(await counts()).toEqual([1, 0]);
  await runs.send("r", "next");
  await until(() => log.length === 2);
  expect(await counts()).toEqual([0, 1]);
  expect((await world.cli("runs", "list", "--code-version", "2", "--json")).json).toMatchObject([{ id: "r" }]);
  expect(await runs.list({ codeVersion: "1", status: "continued" })).toMatchObject([{ run_id: run.run_id }]);
  await runs.send("r", "stop");
  expect(await run.result()).toMatchObject({ result: { version: 2 }, code_version: "2" });
});

test("earlier runs expire, their ids still lead to the latest, and nothing is left of the last", async () => {
  const workflow = code("w", async ({ n = 0 }, flow) => {
    await flow.step("pay", { n }, { requiresApproval: n === 0 || n === 30 });
    await flow.receive("next");
    return n === 30 ? { n } : flow.continueAsNew({ n: n + 1 });
  });
  const { world, worker, capabilities } = await setUp("real workers", workflow);
  await worker.close();
  await world.worker({ handlers: [...capabilities, workflow], retention: "200ms" });
  const { runs, approvals } = world.client;
  const run = await world.client.invoke("w");
  const first = await world.approve();
  for (let n = 0; n < 30; n++) await runs.send(run.run_id, "next");
  await world.approval();
  await until(async () => (await runs.count()) === 1);

  expect((await runs.show(run.run_id)).input).toEqual({ n: 30 });
  await expect(approvals.approve(first.approval_id)).rejects.toMatchObject({ code: "not_found" });
  await expect(runs.rollback(`${run.run_id}x3`)).rejects.toMatchObject({ code: "not_found" });
  const result = run.result();
  await world.approve();
  await runs.send(`${run.run_id}x3`, "next");
  expect((await result).result).toEqual({ n: 30 });
  await until(async () => (await runs.count()) === 0);
  expect((await world.keys()).filter((key) => /^(latest|message-ids|runs-on|run:)/.test(key))).toEqual([]);

  await runs.erase(run.run_id);
  expect(await world.redis.hgetall(`${world.prefix}:audit-values`)).toEqual({});
});

test("an old run keeps its own catalog version, and no later one", async () => {
  const waiting = code("w", (_, flow) => flow.receive("go"));
  const { world, worker, capabilities } = await setUp("real workers", waiting);
  const run = await world.reaches(await world.client.invoke("w"), ({ status }) => status === "waiting");
  await worker.close();
  const deploy = (goal) => world.worker({ handlers: [...capabilities, { ...waiting, goal }], retention: "100ms" });
  for (const goal of ["Second.", "Third."]) await (await deploy(goal)).close();
  await deploy("Fourth.");
  const stored = async () => (await world.keys("catalog:*")).filter((key) => /:[0-9a-f]{16}$/.test(key));
  await until(async () => (await stored()).length === 2);
  expect(await stored()).toContain(`catalog:${run.catalog_version}`);
});

test("a transaction that throws takes back its flow.continueAsNew", async () => {
  const workflow = code("w", async (_, flow) => {
    const attempt = flow.transaction(async () => {
      await flow.continueAsNew();
      throw new FlowError("No.");
    });
    return attempt.catch(({ message }) => ({ message }));
  });
  const { result } = await setUp("the test kit", workflow);
  expect(await result()).toMatchObject({ status: "completed", result: { message: "No." }, continued_from: null });
});

test("a filter that matches only a run which has continued leaves the open one alone", async () => {
  const workflow = code("w", async ({ n }, flow) => (n ? flow.receive("go") : flow.continueAsNew({ n: 1 })));
  const { invoq } = await setUp("the test kit", workflow);
  await invoq.invoke("w", {}, { id: "r" });
  await invoq.clock.advance("1s");
  expect(await invoq.runs.cancel({ status: "continued" })).toMatchObject({ matched: 1, done: 0 });
  expect((await invoq.runs.show("r")).status).toBe("waiting");
});
