import { FlowError } from "invoq";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { invoke } from "../support/steps.js";
import { until } from "../support/until.js";
import { code, fail, setUp, STAGES } from "./support.js";

const upTo = (length) => Array.from({ length }, (_, n) => n);

/** It looks at each `n` that it is sent, until it is told to stop. */
const listening = (members = {}) =>
  code(
    "w",
    async (_, flow) => {
      const seen = [];
      for (let message; (message = await flow.receive(["n", "stop"])).type !== "stop";) {
        seen.push(message.data.n);
        await flow.step("look", message.data);
      }
      return { seen };
    },
    members,
  );

describe.each(STAGES)("%s", (stage) => {
  const waiting = (invoq, id) => until(async () => (await invoq.runs.show(id)).status === "waiting");

  test("messages are kept while the run is busy or has yet to start, and come once each, in order", async () => {
    const { invoq } = await setUp(stage, listening());
    const run = await invoq.invoke("w", {}, { id: "r", delay: "50ms" });
    const outcomes = [];
    for (const n of [...upTo(20), 3, 19])
      outcomes.push((await invoq.runs.send("r", "n", { n }, { id: `m${n}` })).outcome);
    await invoq.runs.send(run.run_id, "stop", {}, { id: "last" });
    expect((await run.result()).result).toEqual({ seen: upTo(20) });
    expect(outcomes.slice(19)).toEqual(["sent", "duplicate", "duplicate"]);

    expect(await invoq.runs.send("r", "stop", {}, { id: "last" })).toEqual({
      run_id: run.run_id,
      outcome: "duplicate",
    });
    await expect(invoq.runs.send("r", "stop")).rejects.toMatchObject({
      code: "conflict",
      message: /has ended completed/,
    });
    await expect(invoq.runs.send("other", "stop")).rejects.toMatchObject({ code: "not_found" });
  });

  test("a call takes the oldest of its types, and the run says which are left unread", async () => {
    const workflow = code("w", async (_, flow) => ({
      got: [
        await flow.receive("b"),
        await flow.receive("c", { timeout: "0s" }),
        await flow.receive(["c", "a"], { until: 0 }),
      ],
    }));
    const { invoq, alerts } = await setUp(stage, workflow);
    const run = await invoq.invoke("w");
    await waiting(invoq, run.run_id);
    expect((await invoq.runs.show(run.run_id)).waiting_for).toEqual([
      { kind: "message", step: "receive", types: ["b"], until: null },
    ]);
    for (const [type, data] of [
      ["a", 1],
      ["a", 2],
      ["b", null],
    ])
      await invoq.runs.send(run.run_id, type, data, { as: "dana" });
    const { result, unread_messages } = await run.result();
    expect(result.got).toEqual([
      { type: "b", data: null, sender: "dana" },
      null,
      { type: "a", data: 1, sender: "dana" },
    ]);
    expect(unread_messages).toEqual([{ type: "a", data: 2, sender: "dana", sent_at: expect.any(String) }]);
    expect(await alerts()).toEqual([expect.stringContaining("ended completed with unread messages (1): 'a'")]);
  });

  test("of many who invoke with a message at once, one starts the run and none is lost", async () => {
    const { invoq } = await setUp(stage, listening());
    const start = (type, n, id?) => invoq.invoke("w", { n }, { id: "r", message: { type, data: { n }, id } });
    const handles = await Promise.all(upTo(12).map((n) => start("n", n)));
    await start("stop", 0, "end");
    const [first] = handles;
    expect([
      handles.filter(({ created }) => created).length,
      new Set(handles.map(({ run_id }) => run_id)).size,
    ]).toEqual([1, 1]);
    expect((await first.result()).result.seen.toSorted((a, b) => a - b)).toEqual(upTo(12));

    expect(await start("stop", 0, "end")).toMatchObject({ run_id: first.run_id, created: false });
    const second = await start("n", 99);
    await invoq.runs.send("r", "stop");
    expect([second.created, (await second.result()).result]).toEqual([true, { seen: [99] }]);
    await expect(invoq.invoke("w", {}, { message: { type: "n" } })).rejects.toThrow("give id too");
  });

  test("a message that comes as runs keep ending starts one or reaches one, and is never refused", async () => {
    const workflow = code("w", async (_, flow) => void (await flow.step("look", (await flow.receive("n")).data)));
    const { invoq, log } = await setUp(stage, workflow);
    const handles = [];
    for (const n of upTo(25))
      handles.push(await invoq.invoke("w", {}, { id: "r", message: { type: "n", data: { n } } }));
    const runs = await Promise.all(handles.filter(({ created }) => created).map((run) => run.result()));
    const unread = runs.flatMap((run) => run.unread_messages.map(({ data }) => `look ${data.n}`));
    expect([...log, ...unread].sort()).toEqual(
      upTo(25)
        .map((n) => `look ${n}`)
        .sort(),
    );
  });

  test("declared messages are checked when they are sent, and what only zod can refuse is set aside", async () => {
    const messages = {
      n: z.object({ n: z.int().refine((n) => n !== 13), at: z.date().optional() }),
      stop: z.object({}),
    };
    const { invoq, alerts } = await setUp(stage, [listening({ messages }), code("other", () => ({}))]);
    const run = await invoq.invoke("w", {}, { id: "r" });
    await expect(invoq.runs.send("r", "stpo")).rejects.toThrow("takes no message 'stpo'; did you mean 'stop'?");
    await expect(invoq.runs.send("r", "n", { n: "1" })).rejects.toThrow(/checks its 'n' messages, and data\/n/);
    await expect(invoq.invoke("w", {}, { id: "s", message: { type: "x" } })).rejects.toThrow("takes no message");
    await expect(invoq.invoke("other", {}, { id: "r", message: { type: "n" } })).rejects.toThrow("another workflow");
    for (const n of [12, 13, 14]) await invoq.runs.send("r", "n", { n, at: new Date() });
    await invoq.runs.send("r", "stop");
    expect((await run.result()).result).toEqual({ seen: [12, 14] });
    expect([await alerts(), await invoq.runs.count()]).toEqual([
      [expect.stringContaining("does not fit its schema")],
      1,
    ]);
  });

  test.each([
    ["flow.race", (flow, type) => flow.race([() => flow.receive(type), () => flow.receive("b")])],
    ["Promise.race", (flow, type) => Promise.race([flow.receive(type), flow.receive("b")])],
  ])("the loser of a %s takes no message, though both are there", async (_, race) => {
    const workflow = code("w", async (_, flow) => {
      await flow.receive("go");
      const got = [];
      for (let round = 0; round < 4; round++) got.push((await race(flow, "a")).data);
      return { got: got.sort() };
    });
    const { invoq } = await setUp(stage, workflow);
    const run = await invoq.invoke("w");
    for (const [data, type] of ["b", "a", "b", "a", "go"].entries()) await invoq.runs.send(run.run_id, type, data);
    expect(await run.result()).toMatchObject({ result: { got: [0, 1, 2, 3] }, unread_messages: [] });
  });

  test("a nested function receives the messages of its run", async () => {
    const inner = code("inner", async (_, flow) => (await flow.receive("a")).data);
    const { invoq } = await setUp(stage, inner, { yaml: { w: [invoke("inner")] } });
    const run = await invoq.invoke("w", {}, { id: "r", message: { type: "a", data: { n: 1 } } });
    expect((await run.result()).result.inner.result).toEqual({ n: 1 });
  });

  test("a retry is given each message that the run before had, once", async () => {
    const workflow = code("w", async (_, flow) => {
      await flow.receive("go");
      await flow.step("mail", (await flow.receive("n")).data);
      await flow.transaction(async () => {
        await flow.step("pay", (await flow.receive("n")).data);
        await flow.step("ship", (await flow.receive("n")).data);
      });
      return (await flow.receive("n")).data;
    });
    const { invoq, log, does, retry, alerts } = await setUp(stage, workflow, { does: { ship: fail("Closed.") } });
    const run = await invoq.invoke("w", {}, { id: "r" });
    for (const n of upTo(4)) await invoq.runs.send("r", "n", { n }, { id: `m${n}` });
    await invoq.runs.send("r", "go");
    const failed = await run.result();
    expect(failed).toMatchObject({ status: "failed", unread_messages: [{ data: { n: 3 } }] });

    delete does.ship;
    log.length = 0;
    expect(await retry(failed)).toMatchObject({ result: { n: 3 }, unread_messages: [] });
    expect([log, await alerts()]).toEqual([["pay 1", "ship 2"], []]);
    expect((await invoq.runs.send("r", "n", {}, { id: "m0" })).outcome).toBe("duplicate");
  });

  test("a run whose id a message has given to a later one is not retried, and none starts beside one that is being undone", async () => {
    const workflow = code("w", async (_, flow) => {
      await flow.step("pay", (await flow.receive("n")).data);
      await flow.step("ship");
    });
    let release;
    const undone = new Promise((resolve) => (release = resolve));
    const does = { ship: fail("Closed."), "undo pay": () => undone };
    const { invoq, log } = await setUp(stage, workflow, { does });
    const start = (type) => invoq.invoke("w", {}, { id: "r", onFail: "rollback", message: { type } });
    const first = await start("n");
    const ending = first.result();
    await until(() => log.includes("undo pay"));
    await expect(start("n")).rejects.toMatchObject({ code: "conflict", message: /being undone/ });
    release();
    await ending;
    const second = await start("other");
    await expect(invoq.runs.retry(first.run_id)).rejects.toThrow(`its id has passed to ${second.run_id}`);
  });

  test("a wrong call suspends the run", async () => {
    const calls = [
      (flow) => flow.receive("b"),
      (flow) => flow.receive([]),
      (flow) => flow.sleepUntil("tomorrow"),
      (flow) => flow.sleepUntil(new Date(NaN)),
    ];
    const workflow = code("w", ({ n }, flow) => calls[n](flow), { messages: { a: z.object({}) } });
    const { settled } = await setUp(stage, workflow);
    const runs = await Promise.all(calls.map((_, n) => settled({ n })));
    expect(runs.map(({ suspension }) => suspension.message)).toEqual([
      expect.stringContaining("its messages lack 'b'"),
      expect.stringContaining("give at least one"),
      expect.stringContaining("give a Date"),
      expect.stringContaining("give a Date"),
    ]);
  });
});

test("a full mailbox refuses, and takes more once the run has read some", async () => {
  const workflow = code("w", async (_, flow) => {
    await flow.sleep("1h");
    await flow.receive("n");
    await flow.sleep("1h");
    throw new FlowError("Enough.");
  });
  const { invoq } = await setUp("the test kit", workflow);
  const [many, large] = [await invoq.invoke("w"), await invoq.invoke("w")];
  const send = ({ run_id }, data = {}) => invoq.runs.send(run_id, "n", data);
  for (let n = 0; n < 1000; n++) await send(many);
  for (let n = 0; n < 64; n++) await send(large, "x".repeat(2 ** 18 - 2));
  for (const run of [many, large])
    await expect(send(run)).rejects.toThrow("is full: it holds 1000 unread messages, or 16 MiB");
  await expect(send(large, "x".repeat(2 ** 18))).rejects.toMatchObject({ code: "invalid_input" });
  await invoq.clock.advance("1h");
  await send(many);
  expect((await many.result()).unread_messages).toHaveLength(1000);
});

test("sleepUntil and until end at their time, however it is written", async () => {
  const at = Date.parse("2999-01-01T00:00:00Z");
  const workflow = code("w", async (_, flow) => {
    const times = [];
    for (const time of [new Date(at), "2999-01-02T01:00+01:00", at + 2 * 86_400_000, 0])
      times.push(await flow.sleepUntil(time).then(flow.now));
    return { times, got: await flow.receive("a", { until: "2999-02-01" }), at: flow.now() };
  });
  const { result } = await setUp("the test kit", workflow);
  const days = (count) => at + count * 86_400_000;
  expect((await result()).result).toEqual({ times: [0, 1, 2, 2].map(days), got: null, at: days(31) + 1 });
});

test("several senders on their own connections lose nothing to a worker that keeps being replaced", async () => {
  const workflow = listening();
  const { world, worker, capabilities } = await setUp("real workers", workflow);
  const run = await world.client.invoke("w", {}, { id: "r" });
  const sendAll = async (from) => {
    const { runs } = world.anotherClient();
    for (const n of upTo(40)) await runs.send("r", "n", { n: from + n });
  };
  const replace = async () => {
    await world.worker({ handlers: [...capabilities, workflow] });
    await worker.close();
  };
  await Promise.all([...[0, 100, 200].map(sendAll), replace()]);
  await world.client.runs.send("r", "stop");
  const { seen } = (await run.result()).result;
  for (const from of [0, 100, 200])
    expect(seen.filter((n) => n >= from && n < from + 100)).toEqual(upTo(40).map((n) => from + n));
});

describe("after a deploy", () => {
  const taking = (n) => listening({ messages: { n: z.object({ n }), stop: z.object({}) } });
  const [loose, strict] = [taking(z.int()), taking(z.int().refine((n) => n !== 13))];
  const sending = async (workflow) => {
    const { invoq, capabilities } = await setUp("the test kit", workflow);
    const run = await invoq.invoke("w", {}, { id: "r" });
    for (const n of [13, 14]) await invoq.runs.send("r", "n", { n });
    await invoq.clock.advance("1s");
    return { invoq, run, handlersWith: (other) => ({ handlers: [...capabilities, other] }) };
  };

  test("a message that was set aside stays so, though it would fit now", async () => {
    const { invoq, run, handlersWith } = await sending(strict);
    await invoq.deploy(handlersWith(loose));
    await invoq.runs.send("r", "stop");
    expect((await run.result()).result).toEqual({ seen: [14] });
  });

  test("a message that the function has had is never dropped from its history", async () => {
    const { invoq, handlersWith } = await sending(loose);
    expect((await invoq.validateRuns(handlersWith(strict))).causes).toMatchObject([
      { outcome: "stall", message: expect.stringContaining("the message that call 1 has had no longer fits") },
    ]);
  });

  test("an open call takes a type that has been added, and the gate tells of one that has gone", async () => {
    const asking = (...types) => code("w", (_, flow) => flow.receive(types));
    const { invoq, run, handlersWith } = await sending(asking("a"));
    expect((await invoq.validateRuns(handlersWith(asking("b")))).causes).toMatchObject([
      { outcome: "suspend", message: expect.stringContaining("would take a 'a' message") },
    ]);
    await invoq.deploy(handlersWith(asking("a", "b")));
    await invoq.runs.send("r", "b", 1);
    expect((await run.result()).result).toMatchObject({ type: "b", data: 1 });
  });

  test("people hear of unread messages that the next version does not take", async () => {
    const round = async (_, flow) => flow.continueAsNew((await flow.receive("stop")).data);
    const { invoq, handlersWith } = await sending({ ...loose, run: round });
    const { handlers } = handlersWith({ ...loose, run: round });
    await invoq.deploy({ handlers: [...handlers, code("w", round, { version: 2, messages: { stop: z.object({}) } })] });
    for (let n = 0; n < 2; n++) await invoq.runs.send("r", "stop");
    await invoq.clock.advance("1s");
    expect(await invoq.inbox.list()).toMatchObject([{ message: expect.stringContaining("has unread 'n' messages") }]);
  });
});
