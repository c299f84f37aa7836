import type { Workflow } from "../../language/model.js";
import { PLAIN_STEP } from "../../language/plain-step.js";

/**
 * A call made outside any workflow is a run of this one, so that it shares every path with a `delegate` step.
 * Its one input, `call`, holds the step's inputs.
 */
export const CALL_WORKFLOW: Workflow = {
  name: "(agent call)",
  goal: "Call one agent.",
  risk: "medium",
  inputs: [{ name: "call", required: true, schema: {} }],
  success: [],
  triggers: [],
  rollbackOnFail: false,
  limits: [],
  checkInputs: false,
  steps: [{ ...PLAIN_STEP, capability: "delegate", purpose: "Call the agent.", storeAs: "agent", reads: ["call"] }],
};
