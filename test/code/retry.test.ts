// `runs retry` on a code workflow: nothing that stands is done again.
import { expect, test } from "vitest";
import { invoke, step } from "../support/steps.js";
import { code, fail, setUp } from "./support.js";

/** Runs `w` while `broken` fails, then retries it with all mended. `again` is what the retry did. */
async function failAndRetry(definitions, broken, options = {}) {
  const does = { ...options.does };
  let isBroken = true;
  for (const id of ["look", "pay", "ship", "mail"]) {
    const own = does[id];
    does[id] = (input) => (isBroken && broken.includes(`${id} ${input.n}`) ? fail("Down.")() : own?.(input));
  }
  const stage = await setUp("the test kit", definitions, { ...options, does });
  const first = await stage.result();
  isBroken = false;
  stage.log.length = 0;
  await stage.invoq.clock.advance("1h");
  return { ...stage, first, second: await stage.retry(first), again: stage.log };
}

test("it goes on from the call that failed, with the same time, random numbers and event", async () => {
  const body = async (_, flow) => {
    await flow.step("look", { n: 0 });
    await flow.sleep("1d");
    for (const n of [1, 2, 3]) await flow.step("pay", { n, at: flow.now(), key: flow.random() });
  };
  const { first, second, again } = await failAndRetry(code("w", body), ["pay 2"]);
  expect([first.status, second.status, again]).toEqual(["failed", "completed", ["pay 2", "pay 3"]]);
  expect([second.effects.map(({ status }) => status), second.duration]).toEqual([
    ["stands", "stands", "stands"],
    "0ms",
  ]);
});

test("parallel branches keep their own effects, whichever comes first this time", async () => {
  const branch = async (flow, n) => {
    await flow.sleep(`${4 - n}s`);
    await flow.step("pay", { n });
    await flow.sleep("1s");
    await flow.step("ship", { n });
  };
  const body = (_, flow) => Promise.all([1, 2, 3].map((n) => branch(flow, n)));
  const { second, again } = await failAndRetry(code("w", body), ["ship 2"]);
  expect([second.status, second.effects.length]).toEqual(["completed", 6]);
  expect(again.filter((line) => !/^(pay 1|ship [12])$/.test(line))).toEqual([]);
  expect(again).toContain("ship 2");
});

test("a failure that led to an effect is told again, so that the other way is not taken too", async () => {
  const body = async (_, flow) => {
    await flow.step("pay", { n: 1 }).catch(() => flow.step("pay", { n: 2 }));
    await flow.step("ship", { n: 3 });
  };
  const { second, again } = await failAndRetry(code("w", body), ["pay 1", "ship 3"]);
  expect([second.status, again]).toEqual(["completed", ["ship 3"]]);
});

test("so is one that YAML went on from", async () => {
  const fallback = step("ship", { input: { n: 2 }, condition: "${pay.error} != null" });
  const w = [step("pay", { input: { n: 1 }, "x-on-error": "continue" }), fallback, step("look", { input: { n: 3 } })];
  const { second, again } = await failAndRetry([], ["pay 1", "look 3"], { yaml: { w } });
  expect([second.status, again]).toEqual(["completed", ["look 3"]]);
});

test("the failure that ended the run is tried again, and people are told of what its catch did", async () => {
  const body = (_, flow) =>
    flow.step("pay", { n: 1 }).catch(async (error) => (await flow.step("mail"), Promise.reject(error)));
  const { second, again, alerts } = await failAndRetry(code("w", body), ["pay 1"]);
  expect([second.status, again, await alerts()]).toEqual([
    "completed",
    ["pay 1"],
    [expect.stringContaining("w > mail")],
  ]);
});

test("what was undone is done again, and an effect with no undo is not, though its input has changed", async () => {
  let id = 0;
  const body = async (_, flow) => {
    const account = await flow.step("pay", { n: 1 });
    await flow.step("look", { n: 2 });
    await flow.step("mail", account);
    await flow.step("ship", { n: 3 });
  };
  const options = { does: { pay: () => ({ id: ++id }) } };
  const { second, again } = await failAndRetry(code("w", body, { onFail: "rollback" }), ["ship 3"], options);
  expect([second.status, again]).toEqual(["completed", ["pay 1", "look 2", "ship 3"]]);
});

test("where it cannot tell whether a changed call is one whose effect stands, a person decides", async () => {
  let id = 0;
  const body = async (_, flow) => {
    const { id } = await flow.step("pay", { n: 1 });
    for (const n of [1, 2]) await flow.step("mail", { n, id }).catch(() => null);
    await flow.step("ship", { n: 3 });
  };
  const does = { pay: () => ({ id: ++id }), ship: fail("down") };
  const { invoq, result, log } = await setUp("the test kit", code("w", body, { onFail: "rollback" }), { does });
  const first = await result();
  delete does.ship;
  log.length = 0;
  const again = await invoq.runs.retry(first.run_id);
  for (const verb of ["reject", "approve"]) {
    const asked = (await again.settled()).approvals.at(-1);
    expect(asked).toMatchObject({
      step: "mail",
      status: "pending",
      purpose: expect.stringContaining("its effect stands"),
    });
    await invoq.approvals[verb](asked.approval_id);
  }
  expect([(await again.result()).status, log]).toEqual(["completed", ["pay 1", "mail 2", "ship 3"]]);
});

test.each([
  ["another name is made", { name: "apologise" }, "completed", ["ship 1", "mail 3"]],
  ["the same name is put to a person", {}, "waiting", ["ship 1"]],
])(
  "a call on another path than the one whose effect stands is never taken for it: one of %s",
  async (_, options, status, made) => {
    const body = async (_, flow) => {
      await flow.step("ship", { n: 1 }).catch(async (error) => {
        await flow.step("mail", { n: 2 }, options);
        throw new Error(`Sorry: ${error.message}`);
      });
      await flow.step("mail", { n: 3 });
    };
    const { invoq, result, log, does } = await setUp("the test kit", code("w", body), { does: { ship: fail("down") } });
    const first = await result();
    delete does.ship;
    log.length = 0;
    expect([(await (await invoq.runs.retry(first.run_id)).settled()).status, log]).toEqual([status, made]);
  },
);

test("what a function read last before it threw is read again", async () => {
  const body = async (_, flow) => {
    await flow.step("pay", { n: 1 });
    if (!(await flow.step("look", { n: 2 })).ready) throw new Error("not ready");
  };
  const { result, retry, log, does } = await setUp("the test kit", code("w", body));
  const first = await result();
  does.look = () => ({ ready: true });
  expect([(await retry(first)).status, log]).toEqual(["completed", ["pay 1", "look 2", "look 2"]]);
});

test("nested runs of either kind go on where they failed, and those that completed are not entered", async () => {
  const inner = code("inner", async ({ n }, flow) => [await flow.step("pay", { n }), await flow.step("ship", { n })]);
  const middle = {
    inputs: ["n"],
    "x-result": 1,
    steps: [step("mail", { input: { n: "${n}" } }), invoke("inner", { input: { n: "${n}" } })],
  };
  const outer = code("w", async (_, flow) => {
    for (const n of [1, 2]) await flow.invoke("middle", { n });
  });
  const { second, again } = await failAndRetry([outer, inner], ["ship 2"], { yaml: { middle } });
  expect([second.status, again, second.effects.length]).toEqual(["completed", ["ship 2"], 6]);
});

test("only the items that failed run again, also of a run that completed", async () => {
  const item = code("item", async ({ n }, flow) => [await flow.step("pay", { n }), await flow.step("ship", { n })]);
  const outer = code("w", async (_, flow) => {
    const { failed } = await flow.forEach(item, [{ n: 1 }, { n: 2 }], { onError: "continue" });
    await flow.step("mail", { failed });
    return failed;
  });
  const { first, second, again } = await failAndRetry([outer, item], ["ship 2"]);
  expect([first.result, second.result, again]).toEqual([1, 0, ["ship 2"]]);
});

test("a retry that fails too passes on what it took over, and keeps an event", async () => {
  const body = async (_, flow) => {
    await flow.step("pay", { n: 1 });
    await flow.step("ship", await flow.waitFor("go"));
    await flow.step("mail", { n: 3 });
  };
  const { invoq, does, log, result, retry } = await setUp("the test kit", code("w", body, { onFail: "rollback" }), {
    does: { mail: fail("No.") },
    flags: { mail: { mutation: false } },
  });
  await invoq.events.send("go", { n: 2 });
  const second = await retry(await result());
  delete does.mail;
  log.length = 0;
  expect([(await retry(second)).status, log]).toEqual(["completed", ["pay 1", "ship 2", "mail 3"]]);
});

test("people are told when it acts before an effect that stands, and that it does not repeat", async () => {
  const body = async (_, flow) => {
    await flow.step("pay", { n: 1 }, { name: "lock" });
    try {
      await flow.step("ship", await flow.step("look", { n: 2 }), { name: "write" });
    } finally {
      await flow.step("mail", { n: 3 }, { name: "unlock" });
    }
  };
  const { again, alerts } = await failAndRetry(code("w", body), ["look 2"]);
  expect([again, await alerts()]).toEqual([
    ["look 2", "ship 2"],
    [expect.stringMatching(/out of order: step 'w > unlock' stands.*after step 'w > write'/)],
  ]);
});

test.each([
  ["only looks", { round: () => null, end: () => null }],
  ["reads twice", { round: (flow) => flow.step("look", { n: 1 }), end: () => null }],
  ["acts in each round", { round: (flow) => flow.step("mail"), end: () => null }],
  ["says that it gives up", { round: () => null, end: (flow) => flow.step("mail") }],
])("a loop that %s, and whose time has run out, looks again", async (_, { round, end }) => {
  const body = async (_, flow) => {
    for (const deadline = flow.now() + 180_000; flow.now() < deadline; await flow.sleep("1m")) {
      if ((await flow.step("look")).ready) return flow.step("pay");
      await round(flow);
    }
    await end(flow);
    throw new Error("Never ready.");
  };
  const { result, retry, log, does } = await setUp("the test kit", code("w", body));
  const first = await result();
  does.look = () => ({ ready: true });
  log.length = 0;
  expect([(await retry(first)).status, log]).toEqual(["completed", ["look", "pay"]]);
});
