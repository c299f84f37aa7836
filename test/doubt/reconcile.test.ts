// An effect whose outcome is unknown is asked about before anything else.
import { defineWorkflow, StepError } from "invoq";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { audited } from "../support/audit.js";
import { CLAIM, startProxy } from "../support/proxy.js";
import { invoke, step, UNDOABLE } from "../support/steps.js";
import { createWorld, QUICK } from "../support/world.js";
import { broken, code, onKit, ROLLBACK, sleepOnKit, suspensionOf } from "./support.js";

const happened = (output = { id: "p1" }) => ({ outcome: "happened", output });
const NOT_HAPPENED = { outcome: "not_happened" };
const UNKNOWN = { outcome: "unknown" };
/** One behaviour for each call. The last stays. */
const inTurn =
  (...turns) =>
  (...args) => {
    const turn = turns.length > 1 ? turns.shift() : turns[0];
    return typeof turn === "function" ? turn(...args) : turn;
  };
const breaks = () => Promise.reject(broken());
const untilStopped = (_, { signal }) =>
  Promise.race([
    sleepOnKit("1d"),
    new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
  ]);
const paying = (options = {}) =>
  code(async (_, flow) => {
    await flow.step("ship");
    return flow.step("pay", { cents: 5 }, options);
  });

describe.each([
  ["a broken connection", breaks, {}, "handler_error"],
  ["a timeout", untilStopped, { timeout: "5s" }, "timeout"],
])("after %s", (_, attempt, options, errorCode) => {
  test("an effect that has happened is adopted", async () => {
    const seen = [];
    const run = async (input, ctx) => (
      seen.push(ctx.idempotencyKey),
      await ctx.recordEffect("row 7"),
      attempt(input, ctx)
    );
    const reconcile = (doubt, ctx) => (seen.push(doubt, ctx.idempotencyKey), happened());
    const { settled, log, alerts } = await onKit(paying(options), { pay: { run, reconcile } });
    expect(await settled()).toMatchObject({ status: "completed", result: { id: "p1" } });
    expect([log, await alerts()]).toEqual([["ship", "pay"], []]);
    const doubt = { input: { cents: 5 }, effects: ["row 7"], error: { code: errorCode }, startedAt: expect.any(Date) };
    expect(seen).toMatchObject([seen[0], doubt, seen[0]]);
  });

  test("one that has not is tried again under the same key, and nothing is undone", async () => {
    const keys = [];
    const attempts = inTurn(attempt, { id: "p2" });
    const run = (input, ctx) => (keys.push(ctx.idempotencyKey), attempts(input, ctx));
    const { settled, log } = await onKit(paying(options), { pay: { run, reconcile: () => NOT_HAPPENED } });
    expect(await settled()).toMatchObject({ status: "completed", result: { id: "p2" } });
    expect([log, keys[1]]).toEqual([["ship", "pay", "pay"], keys[0]]);
  });

  test("one that never happens fails its step in the end, and needs no undo", async () => {
    const { settled, log } = await onKit(paying({ ...options, retry: { max: 2 } }), {
      pay: { run: attempt, reconcile: () => NOT_HAPPENED },
    });
    expect(await settled()).toMatchObject({ status: "failed", error: { reason: errorCode } });
    expect(log).toEqual(["ship", "pay", "pay", "pay", "undo ship"]);
  });
});

test("a handler that says that nothing happened, or that retrying is pointless, is not asked", async () => {
  for (const [options, undone] of [
    [{ acted: false }, []],
    [{ retry: false }, ["undo pay"]],
  ]) {
    const run = () => Promise.reject(new StepError("declined", options));
    const { settled, log } = await onKit(paying(), { pay: { run, reconcile: () => (log.push("asked"), UNKNOWN) } });
    expect((await settled()).status).toBe("failed");
    expect(log).toEqual(["ship", "pay", ...undone, "undo ship"]);
  }
});

test.each([
  ["does not know", UNKNOWN, 'answers "unknown"'],
  ["throws", () => Promise.reject(new Error("search is down")), "search is down"],
  ["answers nonsense", { outcome: "maybe" }, '{ outcome: "happened", output }'],
  ["hangs", untilStopped, "timed out"],
])("while reconcile %s the run is suspended, and it goes on once there is an answer", async (_, answer, message) => {
  let isKnown = false;
  const reconcile = (...args) => (isKnown ? happened() : inTurn(answer)(...args));
  const { kit, settled, log, alerts } = await onKit(paying(), { pay: { run: breaks, reconcile } });
  const run = await settled();
  expect(suspensionOf(run)).toMatchObject({
    reason: "outcome_unknown",
    message: expect.stringContaining(message),
    takes: ["output", "not_happened"],
  });
  await kit.clock.advance("1h");
  expect(await alerts()).toEqual([expect.stringContaining("--not-happened")]);
  isKnown = true;
  await kit.clock.advance("2m");
  expect([(await kit.runs.show(run.run_id)).status, log, await alerts()]).toEqual(["completed", ["ship", "pay"], []]);
});

describe("of an outcome that stays unknown", () => {
  const inDoubt = async (workflow = paying()) => {
    const pay = { run: inTurn(breaks, { id: "p2" }), reconcile: () => UNKNOWN, output: z.object({ id: z.string() }) };
    const stage = await onKit(workflow, { pay });
    return { ...stage, run: await stage.settled() };
  };

  test("a person can say that it happened, with an output that fits", async () => {
    const { kit, run, resume, log, alerts } = await inDoubt();
    await expect(resume(run, { output: { id: 7 } })).rejects.toMatchObject({ code: "invalid_input" });
    expect(await resume(run, { output: { id: "p1" } })).toMatchObject({ status: "completed", result: { id: "p1" } });
    expect([log, await alerts()]).toEqual([["ship", "pay"], []]);
    expect(await audited(kit, "run.resumed")).toMatchObject([
      { by: "dana", step: "pay", outcome: "happened", output: { id: "p1" } },
    ]);
    await expect(resume(run, { output: { id: "p1" } })).rejects.toMatchObject({ code: "conflict" });
  });

  test("a person can say that it did not", async () => {
    const { run, resume, log } = await inDoubt();
    expect(await resume(run, { notHappened: true })).toMatchObject({ status: "completed", result: { id: "p2" } });
    expect(log).toEqual(["ship", "pay", "pay"]);
  });

  test("the attempt after a person's word has the step's timeout again", async () => {
    const pay = { run: untilStopped, reconcile: () => UNKNOWN };
    const { kit, settled, log } = await onKit(paying({ timeout: "5s" }), { pay });
    const { run_id } = await settled();
    await kit.runs.resume(run_id, { as: "dana", notHappened: true });
    await kit.clock.advance("5m");
    expect([(await kit.runs.show(run_id)).status, log]).toEqual(["suspended", ["ship", "pay", "pay"]]);
  });

  test("a plain resume only asks again, also after invoq has stopped asking", async () => {
    const { kit, run, resume, log } = await inDoubt();
    await kit.clock.advance("25h");
    expect([(await resume(run)).status, log]).toEqual(["suspended", ["ship", "pay"]]);
  });

  test("a person can give up, which undoes it with the rest", async () => {
    const { run, cancel, log, alerts } = await inDoubt();
    expect((await cancel(run)).status).toBe("cancelled");
    expect([log, await alerts()]).toEqual([["ship", "pay", "undo pay", "undo ship"], []]);
  });

  test("without onFail, giving up undoes nothing and names what may stand", async () => {
    const { run, cancel, log, alerts } = await inDoubt(code((_, flow) => flow.step("pay"), { onFail: undefined }));
    await cancel(run);
    expect([log, await alerts()]).toEqual([["pay"], [expect.stringContaining("'w > pay' (outcome unknown)")]]);
  });

  test("a retry after giving up does not pay again", async () => {
    const { kit, run, cancel } = await inDoubt(code((_, flow) => flow.step("pay"), { onFail: undefined }));
    await cancel(run);
    await expect(kit.runs.retry(run.run_id, { as: "dana" })).rejects.toThrow("might act twice");
  });

  test("the run cannot be erased, and afterwards the output that a person gave goes with it", async () => {
    const { kit, run, resume } = await inDoubt();
    await expect(kit.runs.erase(run.run_id, { as: "dana" })).rejects.toThrow("it is suspended");
    await resume(run, { output: { id: "Robin Example" } });
    await kit.runs.erase(run.run_id, { as: "dana" });
    expect(JSON.stringify(await audited(kit))).not.toContain("Robin");
  });

  test("two steps of one name are told apart", async () => {
    const workflow = code((_, flow) => Promise.all([1, 2].map((n) => flow.step("pay", { n }))));
    const { settled, resume } = await onKit(workflow, { pay: { run: breaks, reconcile: () => UNKNOWN } });
    const run = await settled();
    await expect(resume(run, { output: 1 })).rejects.toThrow("say which with --step");
    await resume(run, { output: "second", step: run.waiting_for[1].id });
    expect((await resume(run, { output: "first" })).result).toEqual(["first", "second"]);
  });

  test("the time in doubt does not count against a timeout above it", async () => {
    const { kit, run, resume } = await inDoubt({
      w: [invoke("inner", { timeout: "1m" })],
      inner: [step("pay", { timeout: "5s" })],
    });
    await kit.clock.advance("1h");
    expect((await resume(run, { output: { id: "p1" } })).status).toBe("completed");
  });
});

describe("an attempt that lands after not_happened", () => {
  /** The first attempt ignores its timeout, and takes this long. */
  const slow = async (time, second, members = {}) => {
    const run = inTurn(async () => (await sleepOnKit(time), { id: "p1" }), second);
    const stage = await onKit(paying({ timeout: "5s", ...members }), { pay: { run, reconcile: () => NOT_HAPPENED } });
    const { run_id } = await stage.settled();
    await stage.kit.clock.advance("1h");
    return { ...stage, run: await stage.kit.runs.show(run_id) };
  };

  test("is adopted if it lands while invoq still waits for it", async () => {
    const { run, log } = await slow("15s", () => ({ id: "p2" }));
    expect([run.result, log]).toEqual([{ id: "p1" }, ["ship", "pay"]]);
  });

  test("is adopted during the backoff", async () => {
    const { run, log } = await slow("1m", () => ({ id: "p2" }), { retry: { max: 1, initial: "5m" } });
    expect([run.result, log]).toEqual([{ id: "p1" }, ["ship", "pay"]]);
  });

  test("is the same effect, if the other side has taken the next attempt for a repeat", async () => {
    const { run, alerts } = await slow("5m", () => ({ id: "p1" }));
    expect([run.result, await alerts()]).toEqual([{ id: "p1" }, []]);
  });

  test("is a critical alert, if the other side has not", async () => {
    const { kit } = await slow("5m", () => ({ id: "p2" }));
    expect(await kit.inbox.list()).toMatchObject([
      { severity: "critical", message: expect.stringContaining("may have acted twice") },
    ]);
  });

  test("is undone, if its step has failed meanwhile", async () => {
    const { run, log } = await slow("5m", () =>
      Promise.reject(new StepError("declined", { retry: false, acted: false })),
    );
    expect([run.status, log]).toEqual(["failed", ["ship", "pay", "pay", "undo ship", "undo pay"]]);
  });
});

describe("an attempt that lands after not_happened, with an output that is refused,", () => {
  const declined = () => Promise.reject(new StepError("declined", { retry: false, acted: false }));
  const refused = async (time, second, members) => {
    const run = inTurn(async () => (await sleepOnKit(time), new Map()), second);
    const stage = await onKit(paying({ timeout: "5s", ...members }), { pay: { run, reconcile: () => NOT_HAPPENED } });
    const { run_id } = await stage.kit.invoke("w");
    await stage.kit.clock.advance("1h");
    return { ...stage, run: await stage.kit.runs.show(run_id) };
  };

  test.each([
    ["while invoq still waits for it", "15s", {}, 1],
    ["during the backoff", "1m", { retry: { max: 1, initial: "5m" } }, 1],
    ["during the next attempt", "27s", {}, 2],
  ])("suspends the run if that is %s", async (_, time, members, starts) => {
    const { run, resume, log } = await refused(time, () => sleepOnKit("4s").then(declined), members);
    expect(suspensionOf(run)).toMatchObject({ reason: "invalid_output", takes: ["output"] });
    expect((await resume(run, { output: "p1" })).result).toBe("p1");
    expect(log).toEqual(["ship", ...Array(starts).fill("pay")]);
  });

  test("is undone, if its step has failed meanwhile", async () => {
    expect((await refused("5m", declined, {})).log).toEqual(["ship", "pay", "pay", "undo ship", "undo pay"]);
  });
});

describe("doubt about an effect that can be neither asked nor undone takes back no other", () => {
  const inner = defineWorkflow({ id: "inner", run: async (_, flow) => (await flow.step("pay"), flow.step("mail")) });
  const plain = (run) => code(run, { onFail: undefined });

  test.each([
    ["under onFail", [inner, code((_, flow) => flow.invoke(inner))]],
    ["in a nested run that would be tried again", [inner, plain((_, flow) => flow.invoke(inner, {}, { retry: 1 }))]],
    ["that is at work beside it", plain((_, flow) => Promise.all([flow.step("pay"), flow.step("mail")]))],
  ])("%s", async (_, workflows) => {
    const changes = { pay: { run: () => sleepOnKit("3s") }, mail: { run: () => sleepOnKit("1s").then(breaks) } };
    const { settled, resume, log } = await onKit(workflows, changes);
    const run = await settled();
    expect(suspensionOf(run)).toMatchObject({ step: "mail", reason: "outcome_unknown" });
    expect([(await resume(run, { output: "Sent." })).status, log.toSorted()]).toEqual(["completed", ["mail", "pay"]]);
  });
});

test("an adopted effect is undone with its output, if the run fails later", async () => {
  const undone = [];
  const workflow = code(async (_, flow) => {
    await flow.step("pay");
    throw new Error("out of stock");
  });
  const { settled } = await onKit(workflow, {
    pay: { run: breaks, reconcile: () => happened(), compensate: ({ output }) => void undone.push(output) },
  });
  expect([(await settled()).status, undone]).toEqual(["failed", [{ id: "p1" }]]);
});

test("an effect that is cancelled half way is undone, with its output if it has happened", async () => {
  for (const [answer, output] of [
    [happened(), { id: "p1" }],
    [NOT_HAPPENED, null],
  ]) {
    const undone = [];
    const pay = { run: untilStopped, reconcile: () => answer, compensate: (what) => void undone.push(what.output) };
    const { kit, cancel } = await onKit(paying(), { pay });
    const { run_id } = await kit.invoke("w");
    await kit.clock.advance("1s");
    await cancel({ run_id });
    expect(undone).toEqual([output]);
  }
});

test("an effect with only a compensate is undone, and its alert says what would have saved it", async () => {
  const { kit, settled, log } = await onKit(paying({ timeout: "5s" }), { pay: { run: untilStopped } });
  expect([(await settled()).status, log]).toEqual(["failed", ["ship", "pay", "undo pay", "undo ship"]]);
  expect((await kit.inbox.list({ all: true })).map(({ message }) => message)).toContainEqual(
    expect.stringContaining("Give 'pay' a reconcile"),
  );
});

describe("a worker is killed", () => {
  const RESULT = /"outcome":"succeeded"[^]*"step":"pay"|"step":"pay"[^]*"outcome":"succeeded"/;

  test.each([
    ["after the claim", "after", CLAIM, ["reconcile pay", "pay", "tell"]],
    ["before the result", "before", RESULT, ["pay", "reconcile pay", "tell"]],
  ])("%s, and the effect happens once, with no retry to spend", async (_, when, pattern, log) => {
    const world = await createWorld({
      workflows: { w: [step("pay"), step("tell")] },
      capabilities: { pay: { ...UNDOABLE, reconcile: true } },
    });
    world.outside.on("reconcile pay", () => (world.outside.log.includes("pay") ? happened() : NOT_HAPPENED));
    const proxy = await startProxy(world.redisUrl);
    const doomed = await world.workerProcess(...QUICK, "--redis", proxy.url);
    const killed = proxy.cut(when, pattern, () => doomed.kill());
    const run = await world.client.invoke("w", {}, ROLLBACK);
    await killed;
    await world.worker({ lockDuration: "1s" });
    expect([(await run.result()).status, world.outside.log]).toEqual(["completed", log]);
  });

  test("during an effect that cannot be undone, and the payment before it stands until a person knows", async () => {
    const world = await createWorld({
      workflows: { w: [step("pay"), step("mail")] },
      capabilities: { pay: UNDOABLE, mail: { mutation: true } },
    });
    world.outside.hold("mail");
    const doomed = await world.workerProcess(...QUICK);
    const run = await world.client.invoke("w", {}, ROLLBACK);
    await world.outside.arrival("mail");
    await doomed.kill();
    await world.worker({ lockDuration: "1s" });
    expect(suspensionOf(await run.settled())).toMatchObject({ step: "mail", takes: ["output", "not_happened"] });
    await expect(world.client.runs.resume(run.run_id)).rejects.toThrow("must not start again");
    await world.client.runs.resume(run.run_id, { output: "Sent." });
    expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["pay", "mail"]]);
  });
});
