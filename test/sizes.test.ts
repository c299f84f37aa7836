// The limits that docs/reference/limits.md states: what is just within one works, and what is beyond it is told why.
import { expect, test } from "vitest";
import { invoke, step } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const MIB = 2 ** 20;
const text = (bytes) => "x".repeat(bytes);
const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 1);
const echoing = {
  workflows: { w: { inputs: ["text"], steps: [step("echo", { input: { text: "${text}" } })] } },
  handlers: [{ id: "echo", run: (input) => input }],
};

test("a value of nearly 4 MiB goes through a run whole", async () => {
  const world = await createWorld(echoing);
  await world.worker();
  const { result } = await world.run("w", { text: text(4 * MIB - 100) });
  expect(result.echo.text).toHaveLength(4 * MIB - 100);
});

test.each([
  [
    "an input",
    (client) => client.invoke("w", { text: text(4 * MIB) }),
    "input is larger than the limit of 4194304 bytes",
  ],
  ["an input's depth", (client) => client.invoke("w", { text: nested(100) }), "nested more than 100 deep"],
  ["an id", (client) => client.invoke("w", {}, { id: text(1001) }), /^id: .*1000/],
  ["a name", (client) => client.invoke("w", {}, { as: text(501) }), /^as: .*500/],
  ["a call", (client) => client.invokeAgent("a", text(4 * MIB)), "the call is larger than the limit"],
  [
    "an event",
    (client) => client.events.send("e", { text: text(256 * 1024) }),
    "data is larger than the limit of 262144",
  ],
  ["a note", (client) => client.approvals.approve("apr_1", { note: text(10_001) }), /^note: .*10000/],
])("too much of %s is refused before Redis is asked", async (_, send, message) => {
  const world = await createWorld();
  await expect(send(world.client)).rejects.toThrow(message);
  expect(await world.keys()).toEqual([]);
});

test.each([
  [
    "inputs that join too many values",
    step("look", { input: { all: Array(5).fill("${big.text}") } }),
    "its inputs are larger than the limit of 16777216 bytes",
  ],
  ["too many items", invoke("item", { "x-for-each": { items: "${big.items}", as: "n" } }), "at most 100000 items"],
  ["too large a record of an effect", step("record"), "the effect is larger than the limit of 65536 bytes"],
])("a step with %s fails once", async (_, last, message) => {
  const world = await createWorld({
    workflows: { w: [step("big"), last], item: { inputs: ["n"], steps: [step("look")] } },
    handlers: [
      { id: "big", run: () => ({ text: text(3.5 * MIB), items: Array(100_001).fill(0) }) },
      { id: "record", mutation: true, run: (_, ctx) => ctx.recordEffect(text(65_536)) },
    ],
  });
  await world.worker();
  expect((await world.run("w")).error.message).toContain(message);
  expect(world.outside.log).toEqual([]);
});

test("INVOQ_MAX_VALUE_BYTES moves the limit, and a faulty one stops a worker", async () => {
  const world = await createWorld({ workflows: { w: [step("look")] } });
  world.outside.on("look", { text: text(5 * MIB) });
  world.env.INVOQ_MAX_VALUE_BYTES = "8MB";
  expect(await world.cli("worker")).toMatchObject({ stderr: expect.stringContaining("INVOQ_MAX_VALUE_BYTES: ") });

  world.env.INVOQ_MAX_VALUE_BYTES = String(8 * MIB);
  await world.workerProcess();
  expect((await world.run("w")).result.look.text).toHaveLength(5 * MIB);
});
