// One suite for the test kit and for real workers, so that they cannot drift.
import { join } from "node:path";
import { StepError } from "invoq";
import { createTestKit } from "invoq/testing";
import { describe, expect, test } from "vitest";
import { deferred, delegate, gated, invoke, onError, step } from "../support/steps.js";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";

const STAGES = {
  async "the test kit"(world, handlers, agents) {
    return createTestKit({ catalog: join(world.dir, "catalog"), handlers, agents });
  },
  async "real workers"(world, handlers, agents) {
    for (const [id, { call, rollback, later }] of Object.entries(agents)) {
      world.outside.on(id, async (request) => {
        const reply = await call(request);
        return later ? request.response.writeHead(202).end("{}") : reply;
      });
      world.outside.on(`undo ${id}`, rollback);
    }
    await world.worker({ handlers });
    return world.client;
  },
};

const fail = (message) => () => Promise.reject(new Error(message));
const ROLLBACK = { "x-on-fail": "rollback" };

describe.each(Object.keys(STAGES))("%s", (stage) => {
  /** `does` says what a handler, an agent or an undo does beside being logged. */
  async function setUp(workflows, does = {}, more = {}) {
    const log = [];
    const logged = (name) => async (what, ctx) => {
      const n = what.n ?? what.input?.n;
      log.push(n === undefined ? name : `${name} ${n}`);
      return (await does[name]?.(what, ctx)) ?? {};
    };
    const undoable = (id) => ({
      mutation: true,
      compensate: logged(`undo ${id}`),
      rollbackRetry: { max: 2, backoff: "10ms" },
    });
    const flags = { look: {}, check: {}, pay: undoable("pay"), ship: undoable("ship"), mail: { mutation: true } };
    const handlers = Object.entries(flags).map(([id, own]) => ({ id, ...own, run: logged(id) }));
    const agents = Object.fromEntries(
      ["courier", "slow"].map((id) => [id, { call: logged(id), rollback: logged(`undo ${id}`), later: id === "slow" }]),
    );
    const world = await createWorld({ workflows, handlers, agents: { courier: {}, slow: {} }, ...more });
    world.write("catalog/schemas/event_schema.yaml", "event: { type: object }");
    const invoq = await STAGES[stage](world, handlers, agents);
    const result = async (...args) => (await invoq.invoke("w", ...args)).result();
    return { invoq, log, result };
  }

  test("outputs flow through a nested run, a skipped step and a retry, with the same trace", async () => {
    const { invoq, result } = await setUp(
      {
        w: {
          inputs: ["n"],
          steps: [
            invoke("inner", { input: { n: "${n}" } }),
            step("mail", { condition: "${inner.result.look.twice} == 0" }),
          ],
        },
        inner: { inputs: ["n"], steps: [step("look", { input: { n: "${n}" }, retry: { max: 1 } })] },
      },
      { look: ({ n }, { attempt }) => (attempt === 1 ? fail("Not yet.")() : { twice: n * 2, at: new Date(0) }) },
    );
    const run = await result({ n: 2 });
    expect([run.steps_executed, run.result.inner.result]).toEqual([
      ["inner"],
      { look: { twice: 4, at: "1970-01-01T00:00:00.000Z" } },
    ]);
    expect((await invoq.runs.trace(run.run_id)).map(({ kind }) => kind).join(" ")).toBe(
      "run_started step_started invoke_started step_started attempt_failed retry step_completed invoke_returned step_completed step_started step_skipped run_finished run_closed",
    );
  });

  test("bad input is refused, and an id stands for one run", async () => {
    const { invoq } = await setUp({ w: { inputs: ["n"], steps: [step("look")] } });
    await expect(invoq.invoke("v")).rejects.toMatchObject({ code: "invalid_input" });
    await expect(invoq.invoke("w", { m: 1 })).rejects.toThrow("declares no input 'm'");
    const first = await invoq.invoke("w", { n: 1 }, { id: "a" });
    expect(await invoq.invoke("w", { n: 1 }, { id: "a" })).toMatchObject({ run_id: first.run_id, created: false });
    await expect(invoq.invoke("w", { n: 2 }, { id: "a" })).rejects.toMatchObject({ code: "conflict" });
    await expect(first.result({ timeout: "1s" })).rejects.toThrow("there is no option 'timeout'");
    await expect(invoq.runs.rollback(first.run_id, { by: "dana" })).rejects.toThrow("there is no option 'by'");
  });

  test("a deferred step needs its approvers, and a rejection undoes what came before", async () => {
    const approvers = ["dana", "eli"].map((name) => ({ name, roles: [] }));
    const steps = [step("ship"), deferred("pay", { approver: { min_approvers: 2 } }), step("look"), gated("mail")];
    const { invoq, log } = await setUp({ w: { ...ROLLBACK, steps } }, {}, { approvers });
    const run = await invoq.invoke("w");
    expect([(await run.settled()).status, log]).toEqual(["deferred", ["ship", "look"]]);

    const [{ approval_id }] = await invoq.approvals.list();
    await expect(invoq.approvals.approve(approval_id, { as: "mallory" })).rejects.toMatchObject({ code: "forbidden" });
    for (const { name } of approvers) await invoq.approvals.approve(approval_id, { as: name });
    await run.settled();
    await invoq.approvals.reject((await invoq.approvals.list())[0].approval_id, { as: "eli", reason: "No." });
    expect([(await run.result()).error.reason, log.slice(2)]).toEqual(["rejected", ["pay", "undo pay", "undo ship"]]);
  });

  test("a failed call is rolled back first, and what has no undo is alerted", async () => {
    const steps = [step("mail"), step("pay"), delegate("courier")];
    const { invoq, log, result } = await setUp({ w: { ...ROLLBACK, steps } }, { courier: fail("No van.") });
    const { error, effects, calls } = await result();
    expect(log).toEqual(["mail", "pay", "courier", "undo courier", "undo pay"]);
    expect([error.reason, calls[0].rollback_status, ...effects.map(({ status }) => status)]).toEqual([
      "agent_error",
      "completed",
      "stands",
      "undone",
      "undone",
    ]);
    expect((await invoq.inbox.list()).filter(({ needs_person }) => needs_person)).toMatchObject([
      { message: expect.stringContaining("w > mail") },
    ]);
  });

  test("an undo that fails holds up the older ones until a person resolves it", async () => {
    const steps = [step("pay"), step("ship"), step("check")];
    const { invoq, log, result } = await setUp(
      { w: { ...ROLLBACK, steps } },
      { check: fail("No."), "undo ship": fail("Gone.") },
    );
    const { run_id, error } = await result();
    expect([error.code, log.slice(3)]).toEqual(["F503", ["undo ship", "undo ship"]]);
    const failed = (await invoq.rollbacks.list()).find(({ rollback_status }) => rollback_status === "failed");
    await invoq.rollbacks.resolve(failed.rollback_id, { note: "Fetched it back." });
    await until(async () => (await invoq.runs.show(run_id)).rollback_status === "resolved");
    expect(log.at(-1)).toBe("undo pay");
  });

  test("an undo gets what its effect recorded, and none is needed for one that never acted", async () => {
    let seen;
    const steps = [step("pay"), step("ship")];
    const { log, result } = await setUp(
      { w: { ...ROLLBACK, steps } },
      {
        pay: (_, ctx) => ctx.recordEffect({ cents: 5 }).then(() => ({ receipt: "R" })),
        ship: () => Promise.reject(new StepError("Closed.", { acted: false })),
        "undo pay": (what) => void (seen = what),
      },
    );
    await result();
    expect([log, seen]).toEqual([
      ["pay", "ship", "undo pay"],
      { input: {}, output: { receipt: "R" }, effects: [{ cents: 5 }], error: null },
    ]);
  });

  test("a step that is no effect cannot record one, and is not failed by a note that it does not wait for", async () => {
    let refusal;
    const look = async (_, ctx) => {
      void ctx.recordEffect("forgotten");
      void ctx.progress(Symbol("no JSON"));
      refusal = await ctx.recordEffect("awaited").catch((error) => error);
    };
    const { result } = await setUp({ w: [step("look")] }, { look });
    expect((await result()).status).toBe("completed");
    expect(refusal).toMatchObject({ code: "invalid_input", message: expect.stringContaining("mutation: true") });
  });

  test("a rollback to a checkpoint and a loop run the steps again", async () => {
    let tries = 0;
    const retrying = onError("rollback", { goto_step: "pay", max_loops: 1 });
    const steps = [step("checkpoint", { input: { scope: "*" } }), step("pay"), step("check", retrying)];
    const { log, result } = await setUp({ w: steps }, { check: () => (tries++ === 0 ? fail("No.")() : {}) });
    expect([(await result()).status, log]).toEqual(["completed", ["pay", "check", "undo pay", "pay", "check"]]);
  });

  test("a cancellation aborts the effect in flight and undoes it, and `runs rollback` undoes the rest", async () => {
    const aborted = (_, { signal }) =>
      new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
    const { invoq, log } = await setUp({ w: [step("pay"), step("ship")] }, { ship: aborted });
    const run = await invoq.invoke("w");
    await until(() => log.includes("ship"));
    await invoq.runs.cancel(run.run_id);
    expect([(await run.result()).status, log.at(-1)]).toEqual(["cancelled", "undo ship"]);
    expect([(await invoq.runs.rollback(run.run_id)).rollback_status, log.at(-1)]).toEqual(["completed", "undo pay"]);
  });

  test.each([
    ["stop", "failed", ["pay 1", "pay 2", "undo pay 2", "undo pay 1"]],
    ["continue", "completed", ["pay 1", "pay 2", "undo pay 2", "pay 3"]],
  ])("a list whose second item fails, with on_error: %s", async (on_error, status, expected) => {
    const each = invoke("item", { "x-for-each": { items: [1, 2, 3], as: "n", concurrency: 1, on_error } });
    const { log, result } = await setUp(
      { w: { ...ROLLBACK, steps: [each] }, item: { inputs: ["n"], steps: [step("pay", { input: { n: "${n}" } })] } },
      { pay: ({ n }) => (n === 2 ? fail("No.")() : {}) },
    );
    expect([(await result()).status, log]).toEqual([status, expected]);
  });

  test("a parked run keeps its slot, and the next one waits for it", async () => {
    const { invoq, log } = await setUp({ w: { "x-concurrency": [{ limit: 1 }], steps: [step("look"), gated("pay")] } });
    const { approvals } = await (await invoq.invoke("w")).settled();
    const second = await invoq.invoke("w");
    await until(async () => (await invoq.runs.show(second.run_id)).waiting_for[0]?.kind === "place");
    await invoq.approvals.approve(approvals[0].approval_id);
    expect([(await second.settled()).parked, log]).toEqual([true, ["look", "pay", "look"]]);
  });

  test("an event that comes early is taken once by each workflow, and a wait without one times out", async () => {
    const waiting = (timeout) => ({
      inputs: ["n"],
      steps: [step("receive", { timeout, wait: { event_type: "e", correlate: { n: "${n}" } } })],
    });
    const { invoq, result } = await setUp({ w: waiting("1m"), brief: waiting("2s") });
    for (const n of ["b", "a", "a"]) await invoq.events.send("e", { n }, { id: n, as: "depot" });
    expect((await result({ n: "a" })).result.receive.data).toMatchObject([{ n: "a", sender: "depot" }]);
    const brief = async () => (await invoq.invoke("brief", { n: "a" })).result();
    expect([(await brief()).status, (await brief()).error.code]).toEqual(["completed", "R401"]);
  });

  test("an accepted call ends by `complete` or `fail`", async () => {
    const { invoq, log } = await setUp({ w: [delegate("slow"), delegate("slow", { store_as: "again" })] });
    const run = await invoq.invoke("w");
    const call = (step) =>
      until(async () => (await invoq.runs.show(run.run_id)).waiting_for.find((it) => it.step === step)?.call_id);
    await invoq.agents.complete(await call("slow"), { booking: 7 });
    await invoq.agents.fail(await call("again"), { message: "No van." });
    expect(await run.result()).toMatchObject({ status: "failed", result: { slow: { result: { booking: 7 } } } });
    expect(log).toEqual(["slow", "slow", "undo slow"]);
  });

  test("`runs.retry` goes on from the step that failed, and repeats no effect", async () => {
    let isDown = true;
    const { invoq, log, result } = await setUp(
      { w: [step("pay"), step("check")] },
      { check: () => (isDown ? fail("Down.")() : {}) },
    );
    const failed = await result();
    isDown = false;
    const retry = await invoq.runs.retry(failed.run_id.slice(0, 12));
    expect([(await retry.result()).status, log]).toEqual(["completed", ["pay", "check", "check"]]);
    expect((await invoq.runs.list()).map(({ status }) => status)).toEqual(["completed", "failed"]);
  });

  test("an event starts the workflow that it triggers, and subscribers hear of its end", async () => {
    const { invoq, log } = await setUp({
      w: {
        inputs: { event: { ref: "schemas/event_schema.yaml#/event" } },
        triggers: [{ kind: "event", event: { event_type: "due", delivers_to: "event" } }],
        steps: [step("pay")],
      },
    });
    const ended = [];
    invoq.subscribe({ group: "test", types: ["run.ended"] }, ({ run_id }) => ended.push(run_id));
    const { run_ids } = await invoq.events.send("due");
    await until(() => ended.length > 0);
    expect([ended, log]).toEqual([run_ids, ["pay"]]);
  });

  test("an agent that is out of service is not called, until it is back", async () => {
    const { invoq, log } = await setUp({ w: [step("look")] });
    const call = async () => (await invoq.invokeAgent("courier", "Fetch it.")).result();
    await invoq.agents.status("courier", "paused");
    expect((await call()).error.error_code).toBe("agent_unavailable");
    await invoq.agents.status("courier", "available");
    expect([(await call()).status, log]).toEqual(["success", ["courier"]]);
  });
});
