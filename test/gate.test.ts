// `invoq validate --runs`
import { join } from "node:path";
import { validateRuns } from "invoq";
import { expect, test } from "vitest";
import { z } from "zod";
import { code, setUp } from "./code/support.js";
import { delegate, gated, invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const paying = (first, then = (flow) => flow.step("ship")) =>
  code("w", async ({ n }, flow) => {
    for (let round = 0; round < n; round++) await flow.step("look");
    await first(flow);
    await flow.sleep("1d");
    await then(flow);
  });
const pay = (flow) => flow.step("pay");

test("it names each cause once, with a count and an example, and neither acts nor writes", async () => {
  const { world, worker, capabilities, log } = await setUp("real workers", paying(pay));
  const runs = await Promise.all([0, 1, 2].map((n) => world.client.invoke("w", { n })));
  await until(async () => (await world.client.runs.count({ status: "waiting" })) === 3);
  await worker.close();
  const dump = async () =>
    Promise.all((await world.keys()).map((key) => world.redis.dumpBuffer(`${world.prefix}:${key}`)));
  const [stored, done] = [await dump(), log.length];
  const progress = [];
  const check = (workflow, others = capabilities) =>
    validateRuns({
      ...world.connection,
      catalog: join(world.dir, "catalog"),
      handlers: [...others, workflow],
      onProgress: ({ checked }) => progress.push(checked),
    });
  const causeOf = (outcome, message) => ({
    ok: false,
    causes: [
      {
        outcome,
        workflow: "w",
        count: 3,
        example: expect.toBeOneOf(runs.map(({ run_id }) => run_id)),
        message: expect.stringMatching(message),
      },
    ],
  });

  expect([await check(paying(pay)), progress]).toEqual([
    { ok: true, published: true, total: 3, checked: 3, causes: [] },
    [3],
  ]);
  expect(await check(paying((flow) => flow.step("mail")))).toMatchObject(
    causeOf("stall", /was flow.step 'pay', and now it is flow.step 'mail'/),
  );
  expect(await check({ ...paying(pay), version: 2 })).toMatchObject(
    causeOf("stall", /version 1 of its code is not listed/),
  );
  expect(await check(paying(pay, (flow) => flow.stpe()))).toMatchObject(causeOf("suspend", /TypeError/));
  expect(
    await check(
      paying(pay),
      capabilities.filter(({ id }) => id !== "ship"),
    ),
  ).toMatchObject(causeOf("stall", /no handler serves 'ship'/));
  expect([await dump(), log.length]).toEqual([stored, done]);
});

test("it looks at nested runs, items, steps that wait, steps still to come, and runs that have yet to start", async () => {
  const inner = code("inner", (_, flow) => flow.receive("go"));
  const later = code("later", () => ({}));
  const lists = code("lists", (_, flow) => flow.forEach(inner, [{}, {}]));
  const yaml = { w: [invoke("inner"), invoke("later")], asks: [gated("pay"), step("ship"), delegate("courier")] };
  const { invoq, world, capabilities } = await setUp("the test kit", [inner, later, lists], { yaml });
  for (const name of ["w", "lists", "asks"]) await invoq.invoke(name);
  await invoq.invoke("later", {}, { delay: "1d" });
  const causes = async (...handlers) =>
    (await invoq.validateRuns({ handlers })).causes
      .map(({ outcome, workflow, count }) => `${count} ${outcome} ${workflow}`)
      .sort();
  const changed = (changes) => capabilities.map((one) => (one.id === "pay" ? { ...one, ...changes } : one));

  expect(await causes(...capabilities, inner, later, lists)).toEqual([]);
  expect(
    await causes(
      ...capabilities,
      code("inner", (_, flow) => flow.sleep("1h")),
      later,
      lists,
    ),
  ).toEqual(["3 stall inner"]);
  expect(await causes(...capabilities, inner, { ...later, version: 2 }, lists)).toEqual([
    "1 stall later",
    "4 may_stall later",
  ]);
  world.define({ workflows: { asks: [step("look")] }, handlers: capabilities });
  const picky = { input: z.object({ cents: z.int() }) };
  expect(await causes(...changed(picky), inner, { ...later, ...picky }, lists)).toEqual([
    "1 fail later",
    "1 stall asks",
    "1 suspend asks",
  ]);
});

test("the command exits with 1 if a run would not go on", async () => {
  const world = await createWorld({ workflows: { w: [gated("pay"), step("ship")] } });
  await world.worker();
  const { run_id } = await world.run("w");
  const validate = (...flags) => world.cli("validate", "--runs", ...flags);
  expect(await validate()).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("1 open run: all go on."),
    stderr: "1 of 1 open runs checked\n",
  });
  world.define({ workflows: { w: [gated("pay")] } });
  const { code, stdout } = await validate();
  expect([code, stdout]).toEqual([1, expect.stringMatching(`1 run would stall in 'w'\n.*'ship'.*\n.*${run_id}`)]);
  expect((await validate("--json")).json).toMatchObject({ diagnostics: [], runs: { ok: false, total: 1 } });
});

test("it looks at schedules, and at the keys of limits", async () => {
  const workflow = paying(() => undefined);
  const { invoq, capabilities } = await setUp("the test kit", workflow);
  await invoq.schedules.set({ id: "c7", workflow: "w", input: { n: 0 }, every: "30d" });
  await invoq.invoke("w", { n: 0 });
  await invoq.clock.advance("1s");
  const causes = async (...handlers) => (await invoq.validateRuns({ handlers })).causes;

  const input = z.object({ n: z.int(), plan: z.string() });
  expect(await causes(...capabilities, workflow, { ...workflow, version: 2, input })).toMatchObject([
    { outcome: "fail_firing", count: 1, example: "c7", message: expect.stringContaining("plan") },
  ]);
  const concurrency = { limit: 1, key: ({ customer }) => customer.id };
  expect(await causes(...capabilities.map((one) => ({ ...one, concurrency })), workflow)).toMatchObject([
    { outcome: "suspend", message: expect.stringContaining("the key of its limit has failed") },
  ]);
});

test("it warns of a namespace that nothing has used", async () => {
  const world = await createWorld({ workflows: { w: [step("ship")] } });
  expect(await world.cli("validate", "--runs", "--strict")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("no worker has used this namespace"),
  });
});
