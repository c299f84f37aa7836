import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { defineAgent } from "invoq/ai";
import { findOrder, payOut, priceRefund } from "../shop/handlers.js";

const { MODEL_URL = "http://127.0.0.1:8701", MODEL_KEY, MODEL = "stand-in" } = process.env;
const provider = createOpenAICompatible({ name: "model", baseURL: MODEL_URL, apiKey: MODEL_KEY, includeUsage: true });

export const support = defineAgent({
  id: "support",
  goal: "Help a customer with an order.",
  model: provider(MODEL),
  instructions: "Help with orders. Refund only what was paid.",
  tools: [
    findOrder,
    priceRefund,
    {
      tool: payOut,
      approveUnless: ({ cents }, { earlierCalls }) => cents <= 5000 && earlierCalls === 0,
      approval: { role: "finance", editable: ["cents"] },
    },
    "return_order", // a workflow, whose own approvals apply
  ],
  onFail: "rollback",
});
