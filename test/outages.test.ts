// Retries and undos that outlast an outage, and what people are told of it.
import { StepError } from "invoq";
import { describe, expect, test } from "vitest";
import { kitOf } from "./support/kit.js";
import { delegate, invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

describe("a step that keeps failing", () => {
  async function attemptsOf(members, error = () => new Error("Down.")) {
    const times = [];
    const handlers = [{ id: "ask", run: () => (times.push(seconds()), Promise.reject(error())) }];
    const { result, seconds } = await kitOf({ workflows: { w: [step("ask", members)] }, handlers });
    return { times, ...(await result()) };
  }

  test.each([
    [{ retry: { max: 3, backoff: "exponential" } }, [0, 1, 3, 7]],
    [{ retry: { max: 4 }, "x-retry": { initial: "10s", max_delay: "30s" } }, [0, 10, 30, 60, 90]],
    [{ retry: { max: 2, backoff: "linear" }, "x-retry": { initial: "5s" } }, [0, 5, 15]],
    [{ retry: { max: 2, backoff: "none" }, "x-retry": { initial: "5s" } }, [0, 5, 10]],
    [{ "x-retry": { initial: "10s", for: "1m" } }, [0, 10, 30, 60]],
    [{ retry: { max: 1 }, "x-retry": { for: "1h" } }, [0, 1]],
  ])("is tried as %j says", async (members, expected) => {
    expect((await attemptsOf(members)).times).toEqual(expected);
  });

  test("with jitter waits from half to all of its pause, and not as long as the next run", async () => {
    const pauses = [];
    for (let n = 0; n < 5; n++)
      pauses.push((await attemptsOf({ retry: { max: 1 }, "x-retry": { initial: "1000s", jitter: true } })).times[1]);
    expect([pauses.every((pause) => pause >= 500 && pause <= 1000), new Set(pauses).size > 1]).toEqual([true, true]);
  });

  test.each([
    [{ retry: { max: 2, backoff: "linear" } }, "20s", [0, 20, 40]],
    [{ "x-retry": { for: "1m" } }, "40s", [0, 40]],
    [{}, "20s", [0]],
  ])("with %j heeds a retryAfter of %s", async (members, retryAfter, expected) => {
    expect((await attemptsOf(members, () => new StepError("Busy.", { retryAfter }))).times).toEqual(expected);
  });

  test("says so if its retryAfter has no unit", async () => {
    const { error } = await attemptsOf({}, () => new StepError("Busy.", { retryAfter: 20 }));
    expect(error.message).toContain("retryAfter is ignored");
  });

  test.each([
    [{ initial: "1s" }, "how long to go on"],
    [{ for: 60 }, "a duration"],
    [{ for: "1m", jitter: 2 }, "at most 1"],
  ])("is refused with the x-retry %j", async (pacing, message) => {
    await expect(attemptsOf({ "x-retry": pacing })).rejects.toThrow(message);
  });
});

test.each(["120", new Date(Date.now() + 3_600_000).toUTCString()])(
  "a retry heeds an agent's Retry-After: %s",
  async (header) => {
    const world = await createWorld({
      workflows: { w: [delegate("courier", { retry: { max: 1 } })] },
      agents: { courier: {} },
    });
    world.outside.on("courier", ({ response }) => void response.writeHead(503, { "retry-after": header }).end());
    await world.worker();
    const { waiting_for } = await world.reaches(
      await world.client.invoke("w"),
      (run) => run.waiting_for[0]?.kind === "time",
    );
    expect(Date.parse(waiting_for[0].until) - Date.now()).toBeGreaterThan(50_000);
  },
);

describe("an API that is down", () => {
  async function outage(workflows, forSeconds, flags = {}) {
    const log = [];
    const call = (name) => () => {
      log.push(name);
      if (stage.seconds() < forSeconds) throw new Error("Down.");
    };
    const handlers = [
      { id: "pay", mutation: true, run: call("pay"), compensate: call("undo pay"), ...flags },
      { id: "book", mutation: true, run() {}, compensate: () => void log.push("undo book") },
    ];
    const stage = await kitOf({ workflows, handlers });
    return { ...stage, log };
  }
  const allOrNothing = (...steps) => ({ "x-on-fail": "rollback", steps });
  const retried = step("pay", { retry: { max: 10, backoff: "exponential" } });

  test("for two minutes costs a step one attempt, and the run completes with an empty inbox", async () => {
    const { kit, log } = await outage({ w: [retried] }, 120);
    const run = await kit.invoke("w");
    await kit.clock.advance("1m");
    expect(await kit.inbox.list()).toMatchObject([
      { severity: "critical", message: expect.stringContaining("once a minute") },
    ]);
    expect([(await run.result()).status, log.filter((name) => name === "pay").length]).toEqual(["completed", 2]);
    expect([await kit.inbox.list(), await kit.rollbacks.list()]).toEqual([[], []]);
  });

  test("lets the step go on once a person has resolved its undo", async () => {
    const { kit, log } = await outage({ w: [retried] }, 20);
    const run = await kit.invoke("w");
    await kit.clock.advance("30s");
    await kit.rollbacks.resolve(run.run_id, { note: "Nothing was paid." });
    expect([(await run.result()).status, log.slice(6)]).toEqual(["completed", ["pay"]]);
  });

  test.each([
    ["a run", { w: allOrNothing(step("book"), step("pay")) }],
    [
      "an item",
      {
        w: allOrNothing(step("book"), invoke("item", { "x-for-each": { items: [1], as: "n" } })),
        item: { inputs: ["n"], steps: [step("pay")] },
      },
    ],
  ])("fails %s, whose rollback finishes by itself when it is back", async (_, workflows) => {
    const { kit, result, log } = await outage(workflows, 600);
    const { run_id, error } = await result();
    expect([error.code, log.includes("undo book")]).toEqual(["F503", false]);
    await kit.clock.advance("15m");
    expect([(await kit.runs.show(run_id)).rollback_status, log.at(-1)]).toEqual(["completed", "undo book"]);
    expect([await kit.inbox.list(), await kit.rollbacks.list()]).toEqual([[], []]);
  });

  test("for good is given up after a day, with a record that has stayed small", async () => {
    const { kit, result, log, seconds } = await outage({ w: [retried] }, Infinity);
    const { error, effects } = await result();
    expect([error.code, Math.round(seconds() / 3600), effects[0].attempts.length]).toEqual(["F503", 24, 15]);
    expect([log.length > 1440, (await kit.inbox.list({ all: true })).length]).toEqual([true, 1]);
  });

  test("gets only the attempts that the author has set", async () => {
    const { kit, result, log } = await outage({ w: [retried] }, 120, { rollbackRetry: { max: 2 } });
    expect((await result()).error.code).toBe("F503");
    await kit.clock.advance("1h");
    expect([log, (await kit.inbox.list())[0].message.includes("once a minute")]).toEqual([
      ["pay", "undo pay", "undo pay"],
      false,
    ]);
  });
});

describe("the inbox", () => {
  async function failing() {
    const capabilities = { pay: { mutation: true, compensate: true }, mail: { mutation: true } };
    const world = await createWorld({
      workflows: { w: [step("pay")], other: [step("mail"), step("check")] },
      capabilities,
    });
    for (const name of ["pay", "undo pay", "check"]) world.outside.fail(name);
    await world.worker();
    const fail = async (count) => {
      const ids = [];
      for (let n = 0; n < count; n++) ids.unshift((await world.run("w")).run_id);
      return ids;
    };
    return { world, inbox: world.client.inbox, fail };
  }

  test("has one entry for one cause, which counts its alerts and leads to their runs", async () => {
    const { world, inbox, fail } = await failing();
    const ids = await fail(3);
    const other = await world.run("other");
    const [first, entry] = await inbox.list();
    expect([first, entry]).toMatchObject([
      { count: 1, run_id: other.run_id },
      { count: 3, run_ids: ids, severity: "critical" },
    ]);
    expect(await inbox.list({ after: first.id })).toEqual([entry]);
    expect(await inbox.list({ after: entry.id })).toEqual([]);
    expect((await world.cli("inbox", "list")).stdout).toContain("3 alike");
    expect((await world.cli("inbox", "show", entry.id, "--json")).json.map(({ run_id }) => run_id)).toEqual(ids);

    await world.client.rollbacks.resolve(ids[0], { note: "By hand." });
    expect((await inbox.list())[1]).toMatchObject({ count: 2, run_ids: ids.slice(1) });
  });

  test("acknowledges all that an entry counted, and no alert that came later or was not named", async () => {
    const { world, inbox, fail } = await failing();
    await fail(4);
    const [entry] = await inbox.list();
    const [newest] = await inbox.list({ of: entry.id });
    const [later] = await fail(1);
    expect((await inbox.ack(newest.id)).count).toBe(1);
    await inbox.ack(entry.id);
    const left = await inbox.list();
    expect(left).toMatchObject([{ count: 1, run_id: later }]);
    await inbox.ack(left[0].id);
    expect([...(await world.keys("alerts:*")), ...(await world.keys("inbox:open"))]).toEqual([]);
  });

  test("loses the alert of a run that is retried, and of a step that gets its worker", async () => {
    const { world, inbox } = await failing();
    const { run_id } = await world.run("other");
    world.outside.on("check", {});
    await (await world.client.runs.retry(run_id)).result();
    expect(await inbox.list()).toEqual([]);

    const far = await createWorld({ workflows: { w: [step("far")] }, capabilities: { far: { queue: "far" } } });
    await far.worker();
    const run = await far.client.invoke("w");
    await until(async () => (await far.client.inbox.list()).length === 1);
    await far.worker({ queues: ["far"] });
    expect([(await run.result()).status, await far.client.inbox.list()]).toEqual(["completed", []]);
  });
});
