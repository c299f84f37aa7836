// The test kit's lost workers.
import { defineWorkflow } from "invoq";
import { expect, test } from "vitest";
import { kitOf } from "../support/kit.js";
import { delegate, step } from "../support/steps.js";

/** A bank that can be asked about a payment, unless `flags` says otherwise. */
function bank(flags = {}) {
  const [log, paid] = [[], new Set()];
  const pay = {
    id: "pay",
    run: (_, { idempotencyKey }) => (log.push("pay"), paid.add(idempotencyKey), { from: "run" }),
    reconcile(_, { idempotencyKey }) {
      log.push("ask");
      return paid.has(idempotencyKey) ? { outcome: "happened", output: { from: "ask" } } : { outcome: "not_happened" };
    },
    compensate: () => void log.push("undo"),
    ...flags,
  };
  const look = { id: "look", inline: flags.inline, run: () => void log.push("look") };
  return { log, pay, look, handlers: [pay, look] };
}

const SCRIPTS = [
  ["before", ["ask", "pay"], "run"],
  ["after", ["pay", "ask"], "ask"],
  [["before", "before", "before", "after"], ["ask", "ask", "ask", "pay", "ask"], "ask"],
  [[null, "after"], ["pay"], "run"],
];

test.each(SCRIPTS.flatMap((row) => [false, true].map((inline) => [inline, ...row])))(
  "an effect (inline: %s) whose worker is lost %j is asked about, and happens once in each run",
  async (inline, script, calls, from) => {
    const { log, pay, look, handlers } = bank({ inline });
    const code = defineWorkflow({
      id: "code",
      async run(_, flow) {
        await flow.step(look, {});
        return { pay: await flow.step(pay, {}, { name: "pay" }) };
      },
    });
    const workflows = { w: [step("look"), step("pay", { timeout: "1m" })] };
    const { result } = await kitOf({ workflows, handlers: [...handlers, code] }, { crashes: { pay: script } });
    for (const workflow of ["w", "code"]) {
      expect(await result(workflow)).toMatchObject({ status: "completed", effects: [{ status: "stands" }] });
      expect(log.splice(0)).toEqual(["look", ...calls]);
    }
    expect((await result("code")).result).toEqual({ pay: { from } });
  },
);

test("an effect that cannot be asked is undone", async () => {
  const { log, handlers } = bank({ reconcile: undefined });
  const { result } = await kitOf({ workflows: { w: [step("pay")] }, handlers }, { crashes: { pay: "after" } });
  expect([(await result()).error.reason, log]).toEqual(["outcome_unknown", ["pay", "undo"]]);
});

test.each([false, true])("a step that changes nothing (inline: %s) starts over", async (inline) => {
  const { log, handlers } = bank({ inline });
  const workflows = { w: [step("look"), step("pay")] };
  const { result } = await kitOf({ workflows, handlers }, { crashes: { look: ["after", "before"] } });
  expect([(await result()).status, log]).toEqual(["completed", ["look", "look", "pay"]]);
});

test.each(["look", "pay"])("'%s' suspends its run if it loses every worker", async (name) => {
  const { handlers } = bank();
  const crashes = { [name]: Array(20).fill("before") };
  const { kit } = await kitOf({ workflows: { w: [step(name)] }, handlers }, { crashes });
  const { status, waiting_for } = await (await kit.invoke("w")).settled();
  expect([status, waiting_for]).toMatchObject(["suspended", [{ reason: "worker_crashed" }]]);
});

test("a crash leaves the steps of other runs alone", async () => {
  const { handlers } = bank();
  const slow = { id: "slow", mutation: true, run: () => kit.clock.sleep("1h") };
  const { kit, result, seconds } = await kitOf(
    { workflows: { w: [step("pay")], other: [step("slow")] }, handlers: [...handlers, slow] },
    { crashes: { pay: ["before", "before", "before"] } },
  );
  const other = await kit.invoke("other");
  expect([(await result()).status, seconds()]).toEqual(["completed", 0]);
  expect((await other.result()).status).toBe("completed");
});

const courier = (agent) => ({ workflows: { w: [delegate("courier")] }, agents: { courier: agent }, handlers: [] });
const ASKABLE = { status_endpoint: "http://127.0.0.1:1/status" };

test.each(["before", "after"])("an agent's script says what became of a call that was lost %s", async (crash) => {
  const booked = [];
  const script = {
    call: ({ call_id }) => (booked.push(call_id), { booking: "P-1" }),
    status: ({ call_id }) =>
      booked.includes(call_id) ? { outcome: "happened", output: { booking: "P-1" } } : { outcome: "not_happened" },
  };
  const { result } = await kitOf(courier(ASKABLE), { agents: { courier: script }, crashes: { courier: crash } });
  expect([(await result()).status, booked.length]).toEqual(["completed", 1]);
});

test("a script that lacks a status is told so", async () => {
  const { kit } = await kitOf(courier(ASKABLE), {
    agents: { courier: { call() {} } },
    crashes: { courier: "after" },
  });
  const { waiting_for } = await (await kit.invoke("w")).settled();
  expect(waiting_for[0].message).toContain('agents: { "courier": { call, status } }');
});

test.each([
  [{ crashes: { curier: "after" } }, "crashes: no step or agent is named 'curier'; did you mean 'courier'?"],
  [{ crashes: { courier: "during" } }, 'write "before", "after", or a list'],
  [{ agents: { courier: { call() {}, status() {} } } }, "give the agent a status_endpoint"],
])("a script that would never play is refused: %j", async (options, message) => {
  await expect(kitOf(courier({}), options)).rejects.toThrow(message);
});

test.each([
  [{ output: { booking: "P-1" } }, 1],
  [{ notHappened: true }, 2],
])("a direct call that its agent knows nothing of is suspended, until a person says %j", async (word, calls) => {
  const log = [];
  const script = {
    call: async (_, { recordEffect }) => (log.push("call"), await recordEffect("slot 4"), { booking: "P-1" }),
    rollback: () => void log.push("undo"),
    status: ({ side_effects }) => ({ outcome: side_effects[0] === "slot 4" ? "unknown" : "not_happened" }),
  };
  const { kit } = await kitOf(courier(ASKABLE), { agents: { courier: script }, crashes: { courier: "after" } });
  const call = await kit.invokeAgent("courier", "Book it");
  await kit.clock.advance("1m");
  expect((await kit.runs.show(call.run_id)).status).toBe("suspended");
  await kit.runs.resume(call.run_id, word);
  expect([(await call.result()).result, log]).toEqual([{ booking: "P-1" }, Array(calls).fill("call")]);
});
