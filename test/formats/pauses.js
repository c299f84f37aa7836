// The code and the agents of the data set "pauses". Stored runs replay them, so their calls must not change.
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { defineAgent } from "../../dist/ai/index.js";
import { defineWorkflow } from "../../dist/index.js";

export const CENTURY = "36500d";
export const SOON = "20s";
const approval = { expires: CENTURY, editable: ["n"] };

const functions = {
  code_finished: (flow) => flow.step("pay", { n: flow.now() > 0 && flow.random() < 1 ? 1 : 0 }),
  code_failed: async (flow) => [await flow.step("pay", { n: 2 }), await flow.step("check")],
  code_mid_step: async (flow) => [await flow.step("pay", { n: 3 }), await flow.step("look")],
  code_mid_effect: (flow) => flow.step("ship", { n: 4 }),
  code_asleep: async (flow) => (await flow.sleep(SOON), flow.step("pay", { n: 5 })),
  code_backoff: (flow) => flow.step("flaky", {}, { retry: { max: 1, initial: SOON, jitter: false } }),
  code_event: async (flow) => flow.step("pay", await flow.waitFor("go", { timeout: CENTURY })),
  code_approval: (flow) => flow.step("pay", { n: 7 }, { approval }),
  code_half_approved: (flow) => flow.step("pay", { n: 8 }, { approval: { ...approval, minApprovers: 2 } }),
  code_nested: (flow) => flow.invoke("code_approval", {}),
  code_list: (flow) => flow.forEach("item", [{ n: 10 }, { n: 11 }, { n: 12 }], { concurrency: 1 }),
  code_accepted: (flow) => flow.delegate("writer", "Write."),
  code_race: (flow) => Promise.race(["left", "right"].map((type) => flow.waitFor(type, { timeout: CENTURY }))),
  code_transaction: (flow) =>
    flow
      .transaction(async () => [await flow.step("pay", { n: 13 }), await flow.step("pay", { n: 14 }, { approval })])
      .catch(({ reason }) => ({ reason })),
  code_mid_undo: (flow) =>
    flow.transaction(async () => [await flow.step("book"), await flow.step("check")]).catch(() => ({ caught: true })),
  code_unserved: (flow) => flow.step("elsewhere"),
};

export const NAMES = Object.keys(functions);

export function definitions(baseURL) {
  const model = createOpenAICompatible({ name: "m", baseURL })("m");
  const tools = [{ tool: "pay", approval }, { tool: "ship", requiresApproval: false }, "look"];
  const agent = defineAgent({ id: "agent", model, tools });
  return [
    ...Object.entries(functions).map(([id, run]) => defineWorkflow({ id, run: (_, flow) => run(flow) })),
    agent,
    defineAgent({ id: "lead", model, tools: [agent] }),
  ];
}
