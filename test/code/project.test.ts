// Code workflows in a project: the command line, triggers, limits, tokens and types.
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { z } from "zod";
import { invoke, step } from "../support/steps.js";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { code, setUp } from "./support.js";

const ROOT = fileURLToPath(new URL("../../", import.meta.url));

/** A project with no catalog folder, which has invoq and zod installed. */
async function onlyCode(source) {
  const world = await createWorld();
  for (const path of ["catalog", "workers"]) rmSync(`${world.dir}/${path}`, { recursive: true });
  mkdirSync(`${world.dir}/node_modules`);
  symlinkSync(ROOT, `${world.dir}/node_modules/invoq`);
  symlinkSync(`${ROOT}node_modules/zod`, `${world.dir}/node_modules/zod`);
  world.write("package.json", '{ "type": "module" }');
  world.write(
    "workers/handlers.ts",
    `import { defineCapability, defineWorkflow } from "invoq";\nimport { z } from "zod";\n${source}`,
  );
  return world;
}

test("a project with only code is validated, run and typed, and a wrong use does not compile", async () => {
  const wrong = [
    'flow.step(price, { seats: "2" })',
    "flow.step(price, { seat: 2 })",
    "flow.step(price)",
    "(await flow.step(price, { seats })).euros",
    "(await flow.step(price, { seats })).at.getTime()",
    "(await flow.step(nothing)).id.length.x",
    "flow.step(price, { seats }, { requireApproval: true })",
    'flow.invoke(double, { n: "1" })',
    "(await flow.invoke(double, { n: 1 })).thrice",
    'flow.invoke("double", { m: 1 })',
    "flow.forEach(double, [{ m: 1 }])",
    "(await flow.waitFor<{ ok: boolean }>('done')).ok",
    "seats.length",
    "(await flow.step(price, { seats }).withInput()).input.seat",
    "flow.race([flow.sleep('1h')])",
    "(await flow.race([() => flow.step(price, { seats }), () => flow.sleep('1h')])).cents",
  ];
  const world = await onlyCode(`
    const price = defineCapability({
      id: "price",
      input: z.object({ seats: z.int(), unit: z.int().default(900) }),
      run: async ({ seats, unit }) => ({ cents: seats * unit, at: new Date(0) }),
    });
    const nothing = defineCapability({ id: "nothing", run() {} });
    const double = defineWorkflow({
      id: "double",
      input: z.object({ n: z.number(), to: z.object({ name: z.string() }).optional() }),
      output: z.object({ twice: z.number() }),
      run: ({ n }) => ({ twice: n * 2 }),
    });
    const quote = defineWorkflow({
      id: "quote",
      input: z.object({ seats: z.int() }),
      async run({ seats }, flow) {
        if (seats < 0) {\n${wrong.map((line) => `// @ts-expect-error\n${line};`).join("\n")}\n}
        const [{ cents, at }] = await Promise.all([flow.step(price, { seats }), flow.step(nothing)]);
        const won = await flow.race([(flow) => flow.step(price, { seats }).withInput(), () => flow.sleep("1h")]);
        const { items } = await flow.forEach(double, [{ n: won && won.input.seats === seats ? cents : 0 }]);
        const first = items[0].status === "completed" ? items[0].result.twice : 0;
        return { year: at.slice(0, 4), total: first + (await flow.invoke("double", { n: 1 })).twice };
      },
    });
    export default [price, nothing, double, quote];`);
  expect(await world.cli("validate", "--strict")).toMatchObject({
    code: 0,
    stdout: "2 workflows: 0 errors, 0 warnings.\n",
  });
  await world.cli("types");
  expect(readFileSync(`${world.dir}/workflows.d.ts`, "utf8").replaceAll(/\s+/g, " ")).toContain(
    "double: { input: { n: number; to?: { name: string; } | undefined; }; result: { twice: number; }; };",
  );
  const flags = "--noEmit --strict --skipLibCheck --module nodenext workers/handlers.ts workflows.d.ts";
  const compiling = promisify(execFile)(`${ROOT}node_modules/.bin/tsc`, flags.split(" "), { cwd: world.dir });
  expect((await compiling.catch((error) => error)).stdout).toBe("");

  await world.workerProcess();
  const { code, stdout } = await world.cli("run", "quote", "--input", '{"seats":2}', "--wait");
  expect([code, stdout]).toEqual([0, expect.stringContaining('{"year":"1970","total":3602}')]);
});

test("declared messages and the input of continueAsNew are typed at both ends", async () => {
  const refused = (lines) => lines.map((line) => `// @ts-expect-error\n${line};`).join("\n");
  const inFunction = [
    'flow.receive("cancle")',
    '(await flow.receive("plan")).data.why',
    '(await flow.receive("plan", { timeout: "1h" })).data',
    'flow.continueAsNew({ seats: "2" })',
    "flow.continueAsNew()",
  ];
  const inClient = [
    'runs.send("s", "cancle")',
    'runs.send("s", "plan")',
    'runs.send("s", "plan", { seats: "2" })',
    'client.invoke("sub", { seats: 1 }, { id: "s", message: { type: "plan", data: {} } })',
    'schedules.set({ id: "s", workflow: "sub", every: "1h" })',
    'schedules.set({ id: "s", workflow: "sub", input: { seats: 1 } })',
  ];
  const world = await onlyCode(`
    import type { Client, Flow } from "invoq";
    const pause = (flow: Flow) => flow.sleepUntil(flow.now() + 1);
    const sub = defineWorkflow({
      id: "sub",
      input: z.object({ seats: z.int() }),
      messages: { plan: z.object({ seats: z.int(), from: z.date().optional() }), cancel: z.object({}) },
      async run({ seats }, flow) {
        if (seats < 0) {\n${refused(inFunction)}\n}
        await flow.transaction(pause);
        const message = await flow.receive(["plan", "cancel"], { timeout: "1d" });
        if (message?.type === "cancel") return { by: message.sender };
        return flow.continueAsNew({ seats: message?.data.from?.getDay() ?? message?.data.seats ?? seats });
      },
    });
    export async function use(client: Client, flow: Flow) {
      const { runs, schedules } = client;\n${refused(inClient)}
      await runs.send("s", "cancel");
      await runs.send("s", "plan", { seats: 2 }, { id: "m" });
      await client.invoke("sub", { seats: 1 }, { id: "s", message: { type: "plan", data: { seats: 2 } } });
      await schedules.set({ id: "s", workflow: "sub", input: { seats: 1 }, cron: "0 0 * * *" });
      return (await flow.invoke(sub, { seats: 1 })).by.length;
    }
    const limited = defineCapability({
      id: "limited",
      input: z.object({ tenant: z.string() }),
      rateLimit: { max: 1, per: "1s", key: ({ tenant }) => tenant.toLowerCase() },
      run() {},
    });
    export default [sub, limited] satisfies import("invoq").Handler[];`);
  await world.cli("types");
  const flags = "--noEmit --strict --skipLibCheck --module nodenext workers/handlers.ts workflows.d.ts";
  const compiling = promisify(execFile)(`${ROOT}node_modules/.bin/tsc`, flags.split(" "), { cwd: world.dir });
  expect((await compiling.catch((error) => error)).stdout).toBe("");
});

test.each([
  [{ onFial: "rollback" }, "did you mean 'onFail'?"],
  [
    { triggers: [{ kind: "schedule", schedule: { cron: "61 * * * *" } }] },
    'In the workflow "w": "61 * * * *" is not a cron',
  ],
  [{ input: z.object({ a: z.string() }), concurrency: { limit: 1, key: "${b}" } }, '"b" is not an input'],
  [{ id: "yaml" }, '"yaml" is already defined as code'],
  [{ input: z.object({ a: z.string() }) }, '"w" requires the input "a"'],
])("a definition that is wrong stops the worker: %#", async (members, message) => {
  const yaml = { yaml: [invoke("w", { input: {} })] };
  await expect(
    setUp(
      "the test kit",
      code("w", async () => 1, members),
      { yaml },
    ),
  ).rejects.toThrow(message);
});

test("an event triggers a function, and its runs take turns by their key", async () => {
  const members = {
    input: z.object({ alarm: z.object({ site: z.string() }) }),
    triggers: [{ kind: "event", event: { event_type: "alarm", delivers_to: "alarm" } }],
    concurrency: [{ limit: 1, key: "${alarm.site}" }],
  };
  const body = async ({ alarm }, flow) => [await flow.step("look", { n: alarm.site }), await flow.sleep("1h")];
  const { invoq, log } = await setUp("the test kit", code("w", body, members));
  for (const site of ["a", "a", "b"]) await invoq.events.send("alarm", { site });
  await invoq.clock.advance("59m");
  expect(log).toEqual(["look a", "look b"]);
  await invoq.clock.advance("1m");
  expect(log).toHaveLength(3);
});

test("a token without a list cannot start a workflow that is only for code to invoke", async () => {
  const payout = code("payout", (_, flow) => flow.step("pay"), { triggers: [{ kind: "invoke" }] });
  const { invoq } = await setUp("the test kit", [
    payout,
    code("w", (_, flow) => flow.invoke(payout, {}, { requiresApproval: true })),
  ]);
  await expect(invoq.invoke("payout", {}, { scope: { workflows: null } })).rejects.toThrow("only to be invoked");
  expect((await invoq.invoke("w", {}, { scope: { workflows: null } })).created).toBe(true);
});

test("a sibling that makes a function start over repeats none of its effects", async () => {
  let looks = 0;
  const inner = code("inner", async (_, flow) => [
    await flow.step("mail", { n: 1 }),
    await flow.step("mail", { n: 2 }),
  ]);
  const recovery = { goto_step: "look", max_loops: 1 };
  const again = { failure_modes: [{ condition: "It failed.", on_error: "R402", action: "rollback", recovery }] };
  const w = [
    step("checkpoint", { input: { scope: "all" } }),
    invoke("inner", { parallel_group: "g" }),
    step("look", { parallel_group: "g", ...again }),
  ];
  const look = async () => (
    await until(() => log.includes("mail 2")),
    looks++ === 0 ? Promise.reject(new Error("No.")) : {}
  );
  const { result, log } = await setUp("real workers", inner, { yaml: { w }, does: { look } });
  expect([(await result()).status, log.filter((line) => line !== "look")]).toEqual(["completed", ["mail 1", "mail 2"]]);
});
