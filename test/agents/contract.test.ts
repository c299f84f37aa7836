// What holds for every protocol. The outside world plays the agent, through a real counterpart of that protocol.
import { describe, expect, test } from "vitest";
import { until } from "../support/until.js";
import { PROTOCOLS } from "./protocols.js";
import { agentOf, failure, REQUEST, setEnv, startOutside } from "./support.js";

const HUGE = { text: "x".repeat(5 * 2 ** 20) };
const HUGE_NUMBER = '{"account": 12345678901234567890}';

describe.each(Object.keys(PROTOCOLS))("%s", (name) => {
  const { entry, absent, withSecret } = PROTOCOLS[name];

  async function setUp(members = {}) {
    const outside = await startOutside();
    return { outside, agent: await agentOf({ ...(await entry(outside.url)), ...members }) };
  }

  test("the request arrives once and unchanged, and the reply is the result", async () => {
    const { outside, agent } = await setUp({ output_schema: { required: ["booking"] }, error_field: "is_error" });
    const reply = { booking: "Ü-1 🚚", is_error: false, side_effects: [{ booked: 1 }] };
    const task = '--help; $(rm -rf .) "{task}"\r\nX-Header: 1';
    outside.on("act", reply);

    expect(await agent.call({ task })).toEqual({ kind: "success", output: reply, sideEffects: [{ booked: 1 }] });
    expect(outside.requests).toMatchObject([{ name: "act", ...REQUEST, task }]);
  });

  test("a rollback goes to its own endpoint, and owes nothing to the output_schema", async () => {
    const { outside, agent } = await setUp({ output_schema: { required: ["booking"] } });
    const aftermath = { output: null, error: { error_code: "timeout" }, side_effects: [{ booked: 1 }] };

    expect(await agent.rollBack(aftermath)).toMatchObject({ kind: "success" });
    expect(outside.requests).toMatchObject([{ name: "undo", ...REQUEST, ...aftermath }]);
  });

  test("a failure is an agent_error in the agent's words, and is not tried again", async () => {
    const { outside, agent } = await setUp();
    outside.fail("act", "no van is free");

    expect(await agent.call()).toMatchObject(failure("agent_error", "no van is free", { acted: true }));
    expect(outside.log).toEqual(["act"]);
  });

  test("the error_field marks a failure, of a rollback too", async () => {
    const { outside, agent } = await setUp({ error_field: "is_error" });
    for (const name of ["act", "undo"]) outside.on(name, { is_error: true, result: "no credit", side_effects: [1] });

    const failed = failure("agent_error", '"is_error" set: no credit', { sideEffects: [1] });
    expect(await Promise.all([agent.call(), agent.rollBack()])).toMatchObject([failed, failed]);
  });

  test("a reply that breaks the output_schema is an agent_error, and is kept for the rollback", async () => {
    const { outside, agent } = await setUp({ output_schema: { properties: { booking: { type: "string" } } } });
    outside.on("act", { booking: 7 });

    expect(await agent.call()).toMatchObject(
      failure("agent_error", "reply/booking must be string", { acted: true, output: { booking: 7 } }),
    );
  });

  test("a huge reply is refused", async () => {
    const { outside, agent } = await setUp();
    outside.on("act", HUGE);
    expect(await agent.call()).toMatchObject(
      failure(expect.stringMatching(/invalid_output|agent_error/), "larger than the limit", { acted: true }),
    );
  });

  test("a rollback that succeeds does so whatever its reply", async () => {
    const { outside, agent } = await setUp();
    outside.on("undo", ({ response }) => void response.end("[1e999]"));
    expect(await agent.rollBack()).toEqual({ kind: "success", output: null });
  });

  test("a stop reaches the agent, and leaves the outcome unknown", async () => {
    const { outside, agent } = await setUp();
    outside.hold("act");
    const outcome = agent.call();
    const request = await outside.arrival("act");
    agent.stop();

    expect(await outcome).toMatchObject({ reason: "outcome_unknown", acted: true });
    await until(() => request.hungUp);
  });

  test("a call that is stopped before it is sent never arrives", async () => {
    const { outside, agent } = await setUp();
    const outcome = agent.call();
    agent.stop();

    expect(await outcome).toMatchObject({ reason: "unreachable", acted: false });
    expect(outside.log).toEqual([]);
  });

  test("a secret that the agent echoes is in neither a result nor an error", async () => {
    setEnv({ TOKEN: "hunter2-hunter2" });
    const { outside, agent } = await setUp(withSecret());
    outside.on("act", { token: "hunter2-hunter2" });
    outside.fail("undo", `${"x".repeat(292)}hunter2-hunter2`);

    const outcomes = await Promise.all([agent.call(), agent.rollBack()]);
    expect(outcomes).toMatchObject([{ output: { token: "${env:TOKEN}" } }, { kind: "failure" }]);
    expect(JSON.stringify(outcomes)).not.toContain("hunt");
  });

  test("the status_endpoint is sent the request and what was recorded, and its output is judged as a reply is", async () => {
    setEnv({ TOKEN: "hunter2-hunter2" });
    const { outside, agent } = await setUp({ ...withSecret(), output_schema: { required: ["token"] } });
    outside.on("status", { outcome: "happened", output: { token: "hunter2-hunter2", side_effects: [1] } });

    expect(await agent.status({ side_effects: ["${env:TOKEN}"] })).toEqual({
      kind: "success",
      output: { token: "${env:TOKEN}", side_effects: [1] },
      sideEffects: [1],
    });
    expect(outside.requests).toMatchObject([{ name: "status", ...REQUEST, side_effects: ["hunter2-hunter2"] }]);
    expect(outside.requests[0]).not.toHaveProperty("output");

    outside.fail("status", `${"x".repeat(292)}hunter2-hunter2`);
    const failed = await agent.status();
    expect([failed.kind, failed.isFinal]).toEqual(["failure", undefined]);
    expect(JSON.stringify(failed)).not.toContain("hunt");
  });

  test("only a clear answer of the status_endpoint settles a call", async () => {
    const { outside, agent } = await setUp({ output_schema: { required: ["booking"] }, error_field: "is_error" });
    const answers = [
      [{ outcome: "not_happened" }, "not_happened"],
      [{ outcome: "unknown" }, "unknown"],
      [{ outcome: "happened", output: { booking: 1, is_error: true } }, "the call has failed"],
      [{ outcome: "happened", output: {} }, "the call has failed"],
      [{ outcome: "happened" }, "no answer"],
      [{ outcome: "not_happened", is_error: true }, "no answer"],
      [{ outcome: "no" }, "no answer"],
      ["not_happened", "no answer"],
    ];
    outside.on("status", ({ input }) => answers[input.nth][0]);
    const told = await Promise.all(answers.map((_, nth) => agent.status({ input: { nth } })));
    const meaning = (one) => (one.kind !== "failure" ? one : one.isFinal ? "the call has failed" : "no answer");
    expect(told.map(meaning)).toEqual(answers.map(([, expected]) => expected));
  });

  // A function is in the worker's process, and returns values instead of text.
  if (name === "function") return;

  describe("across a wire", () => {
    test("an agent that is not there is unreachable", async () => {
      const { agent } = await setUp(await absent());
      expect(await agent.call()).toMatchObject({ reason: "unreachable", acted: false });
    });

    test("an agent that dies after the request arrived leaves the outcome unknown, and is not called again", async () => {
      const { outside, agent } = await setUp();
      outside.on("act", ({ response }) => void response.destroy());

      expect(await agent.call()).toMatchObject({ reason: "outcome_unknown", acted: true });
      expect(outside.log).toEqual(["act"]);
    });

    test.each([
      ["Booked {", { kind: "success", output: { text: "Booked {" } }],
      [HUGE_NUMBER, failure("agent_error", "would be rounded", { acted: true, output: { text: HUGE_NUMBER } })],
      ['{"is_error": true, "score": NaN}', failure("agent_error", "broken JSON", { acted: true })],
      ['Warning: old\n{"is_error": true}', failure("agent_error", "broken JSON", { acted: true })],
      ['{"result": "Boo', failure("agent_error", "broken JSON", { output: { text: '{"result": "Boo' } })],
    ])("the reply %j", async (text, outcome) => {
      const { outside, agent } = await setUp({ error_field: "is_error" });
      outside.on("act", ({ response }) => void response.end(text));
      expect(await agent.call()).toMatchObject(outcome);
    });
  });
});
