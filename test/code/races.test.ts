// What becomes of the losers of `flow.race`, `Promise.race` and `Promise.any`.
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { until } from "../support/until.js";
import { code, fail, setUp, STAGES } from "./support.js";

const KIT = "the test kit";
const GATED = { requiresApproval: true };

async function start(body, { stage = KIT, others = [], ...options } = {}) {
  const set = await setUp(stage, [code("w", body), ...others], options);
  const run = await set.invoq.invoke("w");
  const advance = (by = "0s") => set.invoq.clock.advance(by);
  if (stage === KIT) await advance();
  const send = async (...args) => {
    const { outcome } = await set.invoq.events.send(...args);
    await advance();
    return outcome;
  };
  return { ...set, run, advance, send, asked: () => set.invoq.approvals.list() };
}

const RACES = {
  "flow.race": (flow, branches) => flow.race(branches),
  "Promise.race": (_, branches) => Promise.race(branches.map((branch) => branch())),
  "Promise.any": (_, branches) => Promise.any(branches.map((branch) => branch())),
  "Promise.race, after a then": (_, branches) => Promise.race(branches.map((branch) => branch().then((it) => it))),
  "Promise.race of async helpers": (_, branches) => Promise.race(branches.map(async (branch) => await branch())),
};

describe.each(Object.entries(RACES))("%s", (_, race) => {
  const inner = code("inner", (_, flow) => flow.step("pay", {}, GATED));

  test.each([
    ["of its own", (flow) => flow.step("pay", {}, GATED)],
    ["of a nested run", (flow) => flow.invoke("inner")],
  ])("a lost approval %s is withdrawn, and holds nothing up", async (_, pay) => {
    const body = async (_, flow) => {
      await race(flow, [() => pay(flow), () => flow.sleep("1h")]);
      await flow.step("mail");
      await flow.sleep("1d");
    };
    const { invoq, run, advance, asked, log, alerts } = await start(body, { others: [inner] });
    const [{ approval_id }] = await asked();
    await advance("2h");
    await expect(invoq.approvals.approve(approval_id, { as: "dana" })).rejects.toThrow("withdrawn");
    expect([(await run.result()).status, log, await alerts()]).toEqual(["completed", ["mail"], []]);
  });

  test("a lost wait leaves its event to the next round", async () => {
    const body = async (_, flow) => {
      for (;;) {
        const { n, cancel } = await race(flow, [() => flow.waitFor("plan"), () => flow.waitFor("cancel")]);
        if (cancel) return "cancelled";
        await flow.step("pay", { n });
        await flow.sleep("1h");
      }
    };
    const { invoq, run, send, log } = await start(body);
    await send("plan", { n: 1 });
    expect((await invoq.runs.show(run.run_id)).waiting_for).toMatchObject([{ kind: "time" }]);
    expect(await send("cancel", { cancel: true })).toBe("kept");
    expect([(await run.result()).result, log]).toEqual(["cancelled", ["pay 1"]]);
  });

  test("with no worker there to decide the race, its losers take no event and no approval", async () => {
    const body = async (_, flow) => {
      await race(flow, [() => flow.waitFor("a"), () => flow.waitFor("b"), () => flow.step("pay", {}, GATED)]);
      return flow.waitFor("b");
    };
    const { invoq, world, worker, capabilities, run, asked, log } = await start(body, { stage: "real workers" });
    const { approval_id } = await until(async () => (await asked())[0]);
    await worker.close();
    await invoq.events.send("a", {});
    await invoq.events.send("b", { n: 2 });
    await invoq.approvals.approve(approval_id, { as: "dana" });
    await world.worker({ handlers: [...capabilities, code("w", body)] });
    expect([(await run.result()).result, log]).toEqual([{ n: 2 }, []]);
  });

  test("a retry gives a loser its time again", async () => {
    const body = async (_, flow) => {
      if (!(await race(flow, [() => flow.step("pay", {}, GATED), () => flow.sleep("1h")])))
        throw new Error("Too late.");
    };
    const { invoq, run, log } = await start(body);
    await run.result();
    const again = await invoq.runs.retry(run.run_id);
    await invoq.approvals.approve((await again.settled()).approvals[0].approval_id, { as: "dana" });
    expect([(await again.result()).status, log]).toEqual(["completed", ["pay"]]);
  });
});

describe.each([
  ["a call", (call) => call],
  ["what its then returns", (call) => call.then((it) => it)],
  ["an async helper", async (call) => await call],
])("%s that has lost, and is awaited again", (_, wrap) => {
  test.each(["1h", "3d"])("gets the event that came in the %s between", async (pause) => {
    const body = async (_, flow) => {
      const cancelled = wrap(flow.waitFor("cancel"));
      while (!(await Promise.race([cancelled, flow.sleep("1m")]))) await flow.sleep(pause);
      return [await cancelled, await flow.waitFor("cancel", { timeout: "1h" })];
    };
    const { run, advance, send } = await start(body);
    await advance("2m");
    await send("cancel", { n: 1 });
    await advance("4d");
    expect((await run.result()).result).toEqual([{ n: 1 }, null]);
  });

  test("asks for its approval again, until the same time", async () => {
    const body = async (_, flow) => {
      const paying = wrap(flow.step("pay", {}, { approval: { expires: "1d" } }));
      await Promise.race([paying, flow.sleep("1h")]);
      await flow.step("mail");
      await paying;
    };
    const { invoq, run, advance, asked, log } = await start(body);
    const [first] = await asked();
    await advance("2h");
    const [second] = await asked();
    await invoq.approvals.approve(second.approval_id, { as: "dana" });
    expect([(await run.result()).status, log, second.expires_at]).toEqual([
      "completed",
      ["mail", "pay"],
      first.expires_at,
    ]);
  });
});

describe("Promise.race", () => {
  test("a call that something else listens to has not lost", async () => {
    const body = async (_, flow) => {
      const paid = flow.waitFor("paid");
      void paid.then(() => flow.step("mail"));
      await Promise.race([paid, flow.sleep("1m")]);
      await flow.sleep("1h");
    };
    const { advance, send, log } = await start(body);
    await advance("2m");
    expect([await send("paid", {}), log]).toEqual(["delivered", ["mail"]]);
  });

  test("a loser's steps go on, up to its first approval, even after the function has returned", async () => {
    const slowly = async (flow) => [
      await flow.step("look"),
      await flow.step("ship"),
      await flow.step("pay", {}, GATED),
    ];
    const body = (_, flow) => Promise.race([slowly(flow), flow.sleep("1m")]);
    const { invoq, does, log, result } = await setUp(KIT, code("w", body));
    does.look = () => invoq.clock.sleep("1h");
    expect(await result()).toMatchObject({ status: "completed", approvals: [] });
    expect(log).toEqual(["look", "ship"]);
  });

  test("where the losers cannot be told, the run waits, and goes on with flow.race", async () => {
    const bodyWith = (race) => async (_, flow) => {
      const both = () => Promise.all([flow.step("pay", {}, GATED), flow.step("ship", {}, GATED)]);
      await race(flow, [both, () => flow.waitFor("late")]);
      await flow.step("mail");
    };
    const { invoq, world, worker, capabilities, run, asked, log, alerts } = await start(
      bodyWith(RACES["Promise.race"]),
      {
        stage: "real workers",
      },
    );
    const { approval_id } = await until(async () => (await asked())[0]);
    await invoq.events.send("late", {});
    expect(await until(async () => (await alerts())[0])).toContain("Write flow.race");
    await invoq.approvals.approve(approval_id, { as: "dana" });
    await worker.close();
    await world.worker({ handlers: [...capabilities, code("w", bodyWith(RACES["flow.race"]))] });
    expect([(await run.result()).status, log]).toEqual(["completed", ["mail"]]);
  });

  test("runs that move at the same moment keep their races apart, and Promise is left as it was", async () => {
    const { race } = Promise;
    const body = async ({ races }, flow) => {
      const [paying, hour] = [(async () => flow.step("pay", {}, GATED))(), (async () => flow.sleep("1h"))()];
      await (races ? Promise.race([paying, hour]) : hour);
      await flow.sleep("1d");
    };
    const { invoq } = await setUp(KIT, code("w", body));
    const runs = await Promise.all([true, false, true, false].map((races) => invoq.invoke("w", { races })));
    await invoq.clock.advance("2h");
    const asking = (await invoq.approvals.list()).map(({ run_id }) => run_id);
    expect([runs.map(({ run_id }) => asking.includes(run_id)), Promise.race]).toEqual([
      [false, true, false, true],
      race,
    ]);
  });
});

describe("flow.race", () => {
  test.each(STAGES)(
    "on %s, what a loser has finished stands, and the rest is undone before the next call",
    async (stage) => {
      const loser = async (flow) => {
        await flow.step("pay", { n: 1 });
        await flow
          .transaction(async () => [await flow.step("pay", { n: 2 }), await flow.step("ship")])
          .catch(() => flow.step("look"));
      };
      const body = async (_, flow) =>
        [await flow.race([loser, () => flow.waitFor("stop")]), await flow.step("mail")][0];
      const { invoq, does, log, result, alerts } = await setUp(stage, code("w", body));
      does.ship = async (_, { signal }) => {
        await invoq.events.send("stop", { n: 7 });
        await sleep(60_000, null, { signal });
      };
      expect([(await result()).result, await alerts()]).toEqual([{ n: 7 }, []]);
      expect(log).toEqual(["pay 1", "pay 2", "ship", "undo ship", "undo pay 2", "mail"]);
    },
  );

  test("a branch that throws first wins", async () => {
    const body = (_, flow) => flow.race([() => flow.step("look"), () => flow.step("pay", {}, GATED)]);
    const { run } = await start(body, { does: { look: fail("No.") } });
    expect(await run.result()).toMatchObject({ error: { step: "look" }, approvals: [{ status: "withdrawn" }] });
  });

  test("its losers do not count as open calls", async () => {
    const body = async (_, flow) => {
      for (let round = 0; round < 501; round++)
        await flow.race([() => 1, () => flow.waitFor("a"), () => flow.waitFor("b")]);
    };
    expect((await (await start(body)).run.result()).status).toBe("completed");
  });

  test.each([
    [(flow) => [flow.sleep("1h")], "flow.race: branches.0: give a function"],
    [() => [], "give at least one"],
  ])("wrong branches suspend the run (%#)", async (branches, message) => {
    const { run } = await start((_, flow) => flow.race(branches(flow)));
    expect((await run.settled()).suspension.message).toContain(message);
  });
});
