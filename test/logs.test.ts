import { expect, test } from "vitest";
import { recordLog } from "./support/log.js";
import { delegate, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const SECRET = "4111-1111";

test("every line about a step names its run, step and attempt, and none holds a payload", async () => {
  const chat = {
    id: "chat",
    async run(_, ctx) {
      ctx.log.info("hello");
      await ctx.progress({ card: SECRET, amount: 1n });
    },
  };
  const steps = [step("chat"), step("pay", { input: { card: SECRET } }), delegate("bank", { task: { card: SECRET } })];
  const world = await createWorld({
    workflows: { w: { steps, "x-on-fail": "rollback" } },
    capabilities: { pay: UNDOABLE },
    agents: { bank: {} },
    handlers: [chat],
  });
  world.outside.on("pay", { receipt: SECRET });
  world.outside.fail("bank", `no such card: ${SECRET}`);
  world.outside.on("undo pay", ({ attempt }) => (attempt === 1 ? Promise.reject(new Error(SECRET)) : {}));
  const { logger, lines } = recordLog();
  await world.worker({ logger });
  const started = lines.length;

  const run = await world.result(await world.client.invoke("w"));
  expect(lines.slice(started).map(({ run_id, step, attempt, msg }) => [run_id, step, attempt, msg])).toEqual(
    [
      ["chat", 1, "hello"],
      ["chat", 1, expect.stringContaining("progress")],
      ["chat", 1, "step finished"],
      ["pay", 1, "step finished"],
      ["bank", 1, "step failed"],
      ["bank", 1, "undo finished"],
      ["pay", 1, "undo failed"],
      ["pay", 2, "undo finished"],
    ].map((line) => [run.run_id, ...line]),
  );
  expect(JSON.stringify(lines)).not.toContain(SECRET);
});

test("a step that is stopped and never answers is logged too", async () => {
  const world = await createWorld({ workflows: { w: [step("slow")] } });
  world.outside.hold("slow");
  const { logger, lines } = recordLog();
  await world.worker({ logger });
  const { run_id } = await world.client.invoke("w");
  await world.outside.arrival("slow");
  await world.client.runs.cancel(run_id);
  const line = await until(() => lines.find(({ msg }) => msg === "step stopped"));
  expect(line).toMatchObject({ run_id, step: "slow", attempt: 1, reason: "cancelled" });
});

test("a handler's throw is logged with where it came from, but without its message", async () => {
  function parseCard() {
    throw new Error(`no such card\n    at ${SECRET}:1:1`);
  }
  const world = await createWorld({ workflows: { w: [step("look")] }, handlers: [{ id: "look", run: parseCard }] });
  const { logger, lines } = recordLog("warn");
  await world.worker({ logger });
  await world.run("w");
  expect(lines.at(-1).stack).toEqual([expect.stringMatching(/parseCard .*logs\.test\.ts:\d+/)]);
  expect(JSON.stringify(lines)).not.toContain(SECRET);
});
