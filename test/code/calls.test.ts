// What each call to `flow` does, on the test kit and on real workers.
import { setTimeout as sleep } from "node:timers/promises";
import { FlowError } from "invoq";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { deferred, invoke, step } from "../support/steps.js";
import { until } from "../support/until.js";
import { code, fail, setUp, STAGES } from "./support.js";

const ROLLBACK = { onFail: "rollback" };
const untilStopped = (_, { signal }) => sleep(60_000, null, { signal });

describe.each(STAGES)("%s", (stage) => {
  const run = (body, options = {}, members = {}) => setUp(stage, code("w", body, members), options);

  test("each call is a step with its own input, output and effect, and what is returned is the result", async () => {
    const { invoq, result } = await run(async ({ n }, flow) => {
      const paid = await Promise.all([1, 2].map((times) => flow.step("pay", { n: n * times })));
      flow.progress("paid");
      return { total: paid[0].n + paid[1].n, at: new Date(0) };
    });
    const ended = await result({ n: 3 });
    expect(ended).toMatchObject({ steps_executed: ["pay", "pay"], progress: "paid" });
    expect(ended.result).toEqual({ total: 9, at: "1970-01-01T00:00:00.000Z" });
    expect(await invoq.runs.steps(ended.run_id)).toMatchObject(
      [3, 6].map((n, at) => ({
        step: "pay",
        pass: at + 1,
        input: { n },
        output: { n },
        effects: [{ status: "stands" }],
      })),
    );
    expect((await invoq.runs.trace(ended.run_id)).filter(({ kind }) => kind === "progress")).toHaveLength(1);
  });

  test("what Promise.all and allSettled give can be returned as it is", async () => {
    const { result } = await run(
      (_, flow) => Promise.all([flow.sleep("1ms"), Promise.allSettled([flow.step("look")])]),
      { does: { look: fail("No.") } },
    );
    expect((await result()).result).toEqual([
      null,
      [{ status: "rejected", reason: { message: "No.", reason: "handler_error", step: "look" } }],
    ]);
  });

  test("an input is checked where it enters, and an output before the run completes", async () => {
    const input = z.object({ n: z.int().refine((n) => n !== 13, "unlucky"), to: z.string().default("all") });
    const members = { input, output: z.object({ n: z.number().max(5), to: z.string() }) };
    const { invoq, result, settled } = await run(async (given) => given, {}, members);
    await expect(invoq.invoke("w", { n: "1" })).rejects.toThrow("input/n must be integer");
    await expect(invoq.invoke("w", {})).rejects.toThrow("needs the input 'n'");
    await expect(invoq.invoke("w", { n: 1, m: 2 })).rejects.toThrow("declares no input 'm'");
    expect((await result({ n: 1 })).result).toEqual({ n: 1, to: "all" });
    expect((await result({ n: 13 })).error).toMatchObject({ reason: "invalid_input", message: "input.n: unlucky" });
    expect((await settled({ n: 6 })).suspension.reason).toBe("invalid_output");
  });

  test("a failed effect is undone before its catch runs, and retried as the call says", async () => {
    const { result, log } = await run(
      async (_, flow) => {
        const error = await flow.step("pay", {}, { name: "first", retry: 1 }).catch((error) => error);
        await flow.step("mail");
        return [error instanceof FlowError, error.reason, error.step, error.message];
      },
      { does: { pay: fail("Declined.") } },
    );
    expect((await result()).result).toEqual([true, "handler_error", "first", "Declined."]);
    expect(log).toEqual(["pay", "undo pay", "pay", "undo pay", "mail"]);
  });

  test.each([
    ["a call's error", (flow) => flow.step("look"), { reason: "handler_error", step: "look", message: "No." }],
    ["its own", () => Promise.reject(new Error("Oops.")), { reason: "workflow_error", step: null, message: "Oops." }],
    ["a FlowError", () => Promise.reject(new FlowError("Too much.", { reason: "over" })), { reason: "over" }],
    ["a call that nobody awaits", (flow) => void flow.step("look"), { step: "look" }],
  ])("%s fails the run, which is undone", async (_, body, error) => {
    const saga = async (_, flow) => [await flow.step("pay"), await flow.step("ship"), (await body(flow)) ?? 0];
    const { result, log } = await run(saga, { does: { look: fail("No.") } }, ROLLBACK);
    expect(await result()).toMatchObject({ status: "failed", error, result: {}, rollback_status: "completed" });
    expect(log.filter((line) => line !== "look")).toEqual(["pay", "ship", "undo ship", "undo pay"]);
  });

  test("each gated call is its own request, a rejection is caught, and no call lowers a capability's flag", async () => {
    const { invoq, log } = await run(
      async (_, flow) => {
        const calls = [
          flow.step("pay", { n: 1 }, { requiresApproval: false }),
          flow.step("pay", { n: 2 }, { approval: { role: "finance" } }),
          flow.step("ship", { n: 3 }, { requiresApproval: false, approval: { role: "finance" } }),
        ];
        return (await Promise.allSettled(calls)).map(({ reason }) => reason?.reason ?? "done");
      },
      { flags: { pay: { requiresApproval: true } } },
    );
    const handle = await invoq.invoke("w");
    const [first, second] = (await handle.settled()).approvals;
    expect([first, second]).toMatchObject([
      { step: "pay", inputs: { n: 1 }, role: null },
      { step: "pay", inputs: { n: 2 }, role: "finance" },
    ]);
    await invoq.approvals.approve(second.approval_id, { as: "dana" });
    await invoq.approvals.reject(first.approval_id, { as: "dana" });
    expect([(await handle.result()).result, log]).toEqual([
      ["rejected", "done", "done"],
      ["ship 3", "pay 2"],
    ]);
    expect((await invoq.approvals.show(second.approval_id)).step_outcome).toBe("completed");
  });

  test("a wait gives the event's data or null, and a sleep that lost a race holds nothing up", async () => {
    const { invoq } = await run(async (_, flow) => {
      const missed = await flow.waitFor("paid", { correlate: { order: 1 }, timeout: "50ms" });
      return [missed, await Promise.race([flow.waitFor("paid", { correlate: { order: 2 } }), flow.sleep("1d")])];
    });
    await invoq.events.send("paid", { order: "2", cents: 5 });
    const { result, duration } = await (await invoq.invoke("w")).result();
    expect([result, parseInt(duration) < 86_400_000]).toEqual([[null, { order: "2", cents: 5 }], true]);
  });

  test("an event goes to the wait that is awaited, not to one that has lost a race", async () => {
    const { invoq } = await run(async (_, flow) => {
      await Promise.race([flow.waitFor("paid"), flow.sleep("1ms")]);
      const paid = flow.waitFor("paid");
      await flow.step("look", {}, { requiresApproval: true });
      return paid;
    });
    const handle = await invoq.invoke("w");
    const { approvals } = await handle.settled();
    await invoq.events.send("paid", { cents: 5 });
    await invoq.approvals.approve(approvals[0].approval_id, { as: "dana" });
    expect((await handle.result()).result).toEqual({ cents: 5 });
  });

  test("a function that returns with calls in flight waits for them, and for what follows from them", async () => {
    const { result, log } = await run(async (_, flow) => {
      [1, 2].forEach(async (n) => (await flow.step("pay", { n }), await flow.sleep("20ms"), flow.step("ship", { n })));
      return "early";
    });
    expect([(await result()).result, log.sort()]).toEqual(["early", ["pay 1", "pay 2", "ship 1", "ship 2"]]);
  });

  test("code and YAML invoke each other, and a deferred step below code waits in place", async () => {
    const inner = code("inner", async ({ n }, flow) => ({ twice: (await flow.step("look", { n })).n * 2 }));
    const middle = {
      inputs: ["n"],
      "x-result": { n: "${pay.n}" },
      steps: [invoke("inner", { input: { n: "${n}" } }), deferred("pay", { input: { n: "${inner.result.twice}" } })],
    };
    const outer = code("w", (_, flow) => flow.invoke("middle", { n: 2 }));
    const { invoq } = await setUp(stage, [outer, inner], { yaml: { middle } });
    const handle = await invoq.invoke("w");
    await invoq.approvals.approve((await handle.settled()).approvals[0].approval_id, { as: "dana" });
    expect((await handle.result()).result).toEqual({ n: 4 });
    expect(
      (await invoq.runs.steps(handle.run_id)).map(({ path, step, output }) => [[...path, step].join(" "), output.n]),
    ).toEqual([
      ["w middle", undefined],
      ["w middle inner", undefined],
      ["w middle inner look", 2],
      ["w middle pay", 4],
    ]);
  });

  test("a workflow cannot invoke itself", async () => {
    const { result } = await run((_, flow) => flow.invoke("w"));
    expect((await result()).error.message).toContain("already on the call path");
  });

  test("a list runs a workflow for each input, and an agent gives its reply", async () => {
    const item = code("item", async ({ n }, flow) => (await flow.step("pay", { n })).n * 10);
    const outer = code("w", async (_, flow) => {
      const list = await flow.forEach(item, [{ n: 1 }, { n: 2 }, { n: 3 }], { onError: "continue" });
      return [list.items.map(({ result }) => result), list.failed, await flow.delegate("courier", { n: 7 })];
    });
    const { result } = await setUp(stage, [outer, item], {
      does: { pay: ({ n }) => (n === 2 && fail("No.")()) || { n } },
    });
    expect((await result()).result).toEqual([[10, {}, 30], 1, { n: 7 }]);
  });

  test("a transaction that throws undoes its own effects, newest first, and none beside it", async () => {
    const { result, log, alerts } = await run(async (_, flow) => {
      await flow.step("pay", { n: 0 });
      const book = (n) =>
        flow.transaction(async () => {
          await flow.step("pay", { n });
          await flow.transaction(() => flow.step("ship", { n }));
          if (n === 1) throw new Error("Full.");
          return n;
        });
      const settled = await Promise.allSettled([book(1), book(2)]);
      await flow.step("mail");
      return settled.map(({ value, reason }) => value ?? reason.message);
    });
    const { result: returned, effects } = await result();
    expect(returned).toEqual(["Full.", 2]);
    expect(log.filter((line) => /undo|mail/.test(line))).toEqual(["undo ship 1", "undo pay 1", "mail"]);
    expect([effects.filter(({ status }) => status === "stands").length, await alerts()]).toEqual([4, []]);
  });

  test("what a failed transaction cannot undo, or a caught nested run leaves, is alerted", async () => {
    const inner = code("inner", async (_, flow) => [await flow.step("ship"), await flow.step("look")]);
    const outer = code("w", async (_, flow) => {
      await flow.transaction(async () => [await flow.step("mail"), await flow.step("look")]).catch(() => null);
      await flow.invoke(inner).catch(() => null);
    });
    const { result, alerts } = await setUp(stage, [outer, inner], { does: { look: fail("No.") } });
    expect((await result()).status).toBe("completed");
    expect(await alerts()).toEqual([expect.stringContaining("(2): step 'w > mail', step 'w > inner > ship'")]);
  });

  test.each([
    ["its own", (flow) => flow.step("ship")],
    ["a transaction's", (flow) => flow.transaction(async () => [await flow.step("pay"), await flow.step("look")])],
    ["a nested run's", (flow) => flow.invoke("inner")],
    ["an item's", (flow) => flow.forEach("inner", [{}])],
  ])("no catch goes on past %s undo that has failed", async (_, body) => {
    const does = Object.fromEntries(["ship", "look", "undo ship", "undo pay"].map((name) => [name, fail("Down.")]));
    const catching = (_, flow) => body(flow).catch(() => flow.step("mail"));
    const { result, log } = await run(catching, { does, yaml: { inner: [step("ship")] } });
    expect([(await result()).error.reason, log.includes("mail")]).toEqual(["rollback_failed", false]);
  });

  test("no catch or finally sees a cancellation", async () => {
    const body = async (_, flow) => {
      await flow.step("pay");
      await flow
        .step("ship", {}, { requiresApproval: true })
        .catch(() => flow.step("mail"))
        .finally(() => flow.step("mail"));
    };
    const { invoq, log } = await run(body, {}, ROLLBACK);
    const handle = await invoq.invoke("w");
    await handle.settled();
    await invoq.runs.cancel(handle.run_id, { as: "dana" });
    expect([(await handle.result()).status, log]).toEqual(["cancelled", ["pay", "undo pay"]]);
  });

  test.each([
    ["a timer", () => sleep(20)],
    ["a promise that never settles", () => new Promise(() => {})],
    ["a timer beside a call", (flow) => Promise.all([flow.step("look"), sleep(60_000, null, { ref: false })])],
  ])("awaiting %s suspends the run, and says what to do", async (_, foreign) => {
    const { settled, log } = await run(async (_, flow) => [await foreign(flow), await flow.step("pay")]);
    expect((await settled()).suspension).toMatchObject({
      reason: "invalid_workflow",
      message: expect.stringContaining("flow.sleep"),
    });
    expect(log).not.toContain("pay");
  });

  test.each([
    [
      (flow) => flow.step("pay", {}, { requireApproval: true }),
      "no option 'requireApproval'; did you mean 'requiresApproval'",
    ],
    [(flow) => flow.step("pay", { n: 1n }), "flow.step: input.n is a BigInt"],
    [(flow) => flow.sleep(30), "flow.sleep: 30 is not a duration"],
    [(flow) => flow.step("invoke"), "use flow.invoke"],
    [(flow) => flow.waitFor("paid", { correlate: { order: undefined } }), "correlate.order: give text"],
    [
      (flow) => {
        for (;;) flow.sleep("1s");
      },
      "at most 1000 calls can be open at once",
    ],
  ])("a call that is wrong suspends the run, whatever catches it (%#)", async (wrong, message) => {
    const { settled, log } = await run(async (_, flow) => {
      for (;;) {
        try {
          await wrong(flow);
        } catch {
          await flow.step("mail");
        }
      }
    });
    expect([(await settled()).suspension.message, log]).toEqual([expect.stringContaining(message), []]);
  });

  test("more calls than run at once wait their turn", async () => {
    const numbers = Array.from({ length: 130 }, (_, n) => n);
    const { result } = await run((_, flow) => Promise.all(numbers.map((n) => flow.step("look", { n }))));
    expect((await result()).result.map(({ n }) => n)).toEqual(numbers);
  });
});

test("a transaction stops its calls in flight, and what they would lead to never starts", async () => {
  const body = async (_, flow) => {
    const branch = () => flow.step("ship").catch(() => flow.step("mail"));
    await flow.transaction(() => Promise.all([branch(), flow.step("look")])).catch(() => null);
    await flow.step("pay");
  };
  const look = async () => (await until(() => log.includes("ship")), fail("No.")());
  const { result, log } = await setUp("real workers", code("w", body), { does: { ship: untilStopped, look } });
  expect([(await result()).status, log.filter((line) => line !== "look")]).toEqual([
    "completed",
    ["ship", "undo ship", "pay"],
  ]);
});

test("past 10,000 calls the run is suspended", async () => {
  const endless = code("w", async (_, flow) => {
    for (;;) await flow.step("look");
  });
  const { settled, log } = await setUp("the test kit", endless, { flags: { look: { inline: true } } });
  expect([(await settled()).suspension.reason, log.length]).toEqual(["limit", 10_000]);
});
