import type { Workflow } from "../../language/model.js";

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
  steps: [
    {
      index: 0,
      capability: "delegate",
      domain: null,
      purpose: "Call the agent.",
      storeAs: "agent",
      bindings: { kind: "reference", reference: { text: "${call}", root: "call", path: [] } },
      reads: ["call"],
      requiredOutputs: [],
      condition: null,
      skipIfFalse: true,
      gates: [],
      failureModes: [],
      timeoutMs: null,
      delayMs: null,
      retry: { max: 0, backoff: "none" },
      risk: "medium",
      mutation: false,
      requiresCheckpoint: false,
      approval: null,
      afterDeferral: "defer",
      handler: false,
      parallelGroup: null,
      workflowId: null,
      forEach: null,
      wait: null,
      quorum: null,
    },
  ],
};
