import { expect, test } from "vitest";
import { until } from "../support/until.js";
import { agentOf, failure, REQUEST, setEnv } from "./support.js";

const HANDLERS = new URL("../../dist/handlers.js", import.meta.url);

function agentThat(source, members = {}) {
  const files = { "agent.mjs": `import { StepError } from "${HANDLERS}";\nexport const run = ${source};` };
  return agentOf({ protocol: "function", entry_point: "./agent.mjs#run", files, ...members });
}

test("it gets a request of its own, the key, and a way to record effects that stores no secret", async () => {
  setEnv({ TOKEN: "hunter2" });
  const agent = await agentThat(
    `async (request, { idempotencyKey, recordEffect }) => {
      request.input.order = "changed";
      await recordEffect({ token: process.env.TOKEN });
      return { idempotencyKey };
    }`,
    { description: "${env:TOKEN}" },
  );
  expect(await agent.call()).toMatchObject({ output: { idempotencyKey: "call_1" } });
  expect([agent.effects, REQUEST.input]).toEqual([[{ token: "${env:TOKEN}" }], { order: "Ä-1" }]);
});

test.each([
  ["() => {}", { kind: "success", output: {} }],
  ["() => ({ at: new Date(0) })", { kind: "success", output: { at: "1970-01-01T00:00:00.000Z" } }],
  ["() => ({ cents: 1n })", failure("agent_error", "reply.cents is a BigInt", { acted: true, retry: false })],
  ["() => { throw 'oops' }", failure("agent_error", "oops", { acted: true, retry: true })],
  [
    "() => { throw new StepError('no', { acted: false }) }",
    failure("agent_error", "no", { acted: false, retry: true }),
  ],
  [
    "() => { throw new StepError('no', { retry: false }) }",
    failure("agent_error", "no", { acted: true, retry: false }),
  ],
])("%s", async (source, outcome) => {
  expect(await (await agentThat(source)).call()).toMatchObject(outcome);
});

test("one that ignores its signal is waited for", async () => {
  const agent = await agentThat(
    "({ input }, { recordEffect }) => new Promise((end) => recordEffect(process.once(input, end).pid))",
  );
  const outcome = agent.call({ input: "finish" });
  await until(() => agent.effects.length);
  agent.stop("timeout");
  await new Promise(setImmediate);
  process.emit("finish", { booking: "P-1" });
  expect(await outcome).toMatchObject({ kind: "success", output: { booking: "P-1" } });
});
