// The facts of the Agent Capability Standard's 36 capabilities.
import type { Risk } from "./model.js";

/** Field name to type, in annotation syntax. A name ending in `?` is optional; `[fields]` is a list of objects. */
export interface Fields {
  [name: string]: string | Fields | [Fields];
}

/** A flag that is left out is false, and the risk is then low. */
export interface StandardCapability {
  risk?: Risk;
  mutation?: true;
  mutationOverridable?: true;
  requiresCheckpoint?: true;
  requiresApproval?: true;
  input: Fields;
  output: Fields;
}

const grounded = { evidence_anchors: "array<any>" };
const judged = { ...grounded, confidence: "number" };
const senders = {
  "accept_from?": "array<string>",
  "sender_check?": "array<string>",
  "accept_trust_classes?": "array<string>",
  "always_ask_trust_classes?": "array<string>",
};

export const CAPABILITIES: Readonly<Record<string, StandardCapability>> = {
  // Perceive
  retrieve: {
    input: { target: "string", "format?": "string", "filter?": "object", "references?": "array<object>" },
    output: { data: "any", ...judged },
  },
  search: {
    input: { query: "union<string, object>", "scope?": "string", "limit?": "integer" },
    output: { results: "array<any>", "total_count?": "integer", ...judged },
  },
  observe: {
    input: { target: "string", "aspects?": "array<any>" },
    output: { observation: "object", "timestamp?": "string", ...judged },
  },
  receive: {
    input: { "channel?": "string", "filter?": "object", "timeout?": "string", ...senders },
    output: {
      data: [{ "sender?": "string", "sender_identity?": "object" }],
      "source?": "string",
      "timestamp?": "string",
      ...grounded,
    },
  },

  // Understand
  detect: {
    input: { data: "any", pattern: "union<string, object>", "threshold?": "number" },
    output: { detected: "boolean", "matches?": "array<any>", "locations?": "array<any>", ...judged },
  },
  classify: {
    input: { item: "any", "taxonomy?": "union<string, array<any>>", "multi_label?": "boolean" },
    output: { labels: "array<any>", "probabilities?": "object", ...judged },
  },
  measure: {
    input: { target: "any", metric: "string", "unit?": "string" },
    output: { value: "number", uncertainty: { "lower?": "number", "upper?": "number" }, "unit?": "string", ...judged },
  },
  predict: {
    input: { target: "string", "horizon?": "string", "conditions?": "object" },
    output: { prediction: "any", probability: "number", "alternatives?": "array<any>", ...judged },
  },
  compare: {
    input: { options: "array<any>", "criteria?": "array<any>", "weights?": "object" },
    output: {
      ranking: "array<any>",
      "scores?": "object",
      "recommendation?": "string",
      "tradeoffs?": "array<any>",
      ...judged,
    },
  },
  discover: {
    input: { data: "any", "constraints?": "object", "method?": "string" },
    output: { patterns: "array<any>", "relationships?": "array<any>", "anomalies?": "array<any>", ...judged },
  },

  // Reason
  plan: {
    input: { goal: "string", "constraints?": "object", "resources?": "array<any>", "context?": "any" },
    output: { steps: "array<any>", "dependencies?": "object", "risks?": "array<any>", ...judged },
  },
  decompose: {
    input: { problem: "string", "max_depth?": "integer", "strategy?": "string" },
    output: { subproblems: "array<any>", "structure?": "object", "dependencies?": "array<any>", ...judged },
  },
  critique: {
    input: { target: "any", "criteria?": "array<any>", "severity_threshold?": "string", "context?": "any" },
    output: { issues: "array<any>", "severity?": "object", "suggestions?": "array<any>", ...judged },
  },
  explain: {
    input: { conclusion: "any", "audience?": "string", "depth?": "string", "constraints?": "object" },
    output: { explanation: "string", "premises?": "array<any>", "chain?": "array<any>", ...judged },
  },

  // Model
  state: {
    input: {
      scope: "string",
      "schema?": "object",
      "timestamp?": "string",
      "observations?": "union<object, array<any>>",
    },
    output: { state: "object", "entities?": "array<any>", "relationships?": "array<any>", ...judged },
  },
  transition: {
    input: { from_state: "object", "to_state?": "object", "triggers?": "array<any>" },
    output: { rules: "array<any>", "preconditions?": "array<any>", "effects?": "array<any>", ...judged },
  },
  attribute: {
    input: { effect: "any", "candidates?": "array<any>", "context?": "object" },
    output: { causes: "array<any>", "strengths?": "object", "mechanism?": "string", ...judged },
  },
  ground: {
    input: { claim: "string", "sources?": "array<any>", "required_strength?": "string" },
    output: { grounded: "boolean", "evidence?": "array<any>", "gaps?": "array<any>", ...judged },
  },
  simulate: {
    input: { scenario: "object", "initial_state?": "object", "steps?": "integer" },
    output: { outcomes: "array<any>", "trajectory?": "array<any>", "final_state?": "object", ...judged },
  },

  // Synthesize
  generate: {
    input: { specification: "union<string, object>", "format?": "string", "constraints?": "object" },
    output: { content: "any", "metadata?": "object", ...judged },
  },
  transform: {
    input: { input: "any", "source_format?": "string", target_format: "string", "options?": "object" },
    output: { output: "union<object, array<any>>", "changes?": "array<any>", ...judged },
  },
  integrate: {
    input: { sources: "array<any>", "strategy?": "string", "conflict_resolution?": "string" },
    output: {
      merged: { "observations?": "array<any>", "meta?": { "world_id?": "string" } },
      "conflicts?": "array<any>",
      "provenance?": "object",
      ...judged,
    },
  },

  // Execute
  execute: {
    risk: "medium",
    requiresApproval: true,
    input: { code: "string", "language?": "string", "timeout?": "string", "environment?": "object" },
    output: { result: "any", "stdout?": "string", "stderr?": "string", "exit_code?": "integer", ...grounded },
  },
  mutate: {
    risk: "high",
    mutation: true,
    requiresCheckpoint: true,
    requiresApproval: true,
    input: { target: "string", operation: "object", "checkpoint_id?": "string" },
    output: { success: "boolean", "previous_state?": "any", "new_state?": "any", ...grounded },
  },
  send: {
    risk: "high",
    mutation: true,
    requiresCheckpoint: true,
    requiresApproval: true,
    input: { destination: "string", payload: "any", "protocol?": "string" },
    output: { sent: "boolean", "response?": "any", "timestamp?": "string", ...grounded },
  },

  // Verify
  verify: {
    input: { "target?": "any", conditions: "array<any>", "strict?": "boolean" },
    output: { passed: "boolean", "results?": "array<any>", "violations?": "array<any>", ...judged },
  },
  checkpoint: {
    mutation: true,
    input: { scope: "string", "label?": "string", "metadata?": "object" },
    output: { checkpoint_id: "string", "timestamp?": "string", "size?": "integer", ...grounded },
  },
  rollback: {
    risk: "medium",
    mutation: true,
    input: { checkpoint_id: "string", "scope?": "string" },
    output: { restored: "boolean", "previous_state?": "any", "restored_state?": "any", ...grounded },
  },
  constrain: {
    input: { target: "any", constraints: "array<any>", "action_on_violation?": "string" },
    output: {
      compliant: "boolean",
      "violations?": "array<any>",
      "actions_taken?": "array<any>",
      "tally?": {
        "passes?": "integer",
        "blocks?": "integer",
        "abstains?": "integer",
        "full_passes?": "integer",
        "voters?": "array<string>",
      },
      ...grounded,
    },
  },
  audit: {
    mutation: true,
    mutationOverridable: true,
    input: { event: "object", "context?": "object", "retention?": "string" },
    output: { recorded: "boolean", "audit_id?": "string", "timestamp?": "string", ...grounded },
  },

  // Remember
  persist: {
    mutation: true,
    input: { data: "any", "key?": "string", "ttl?": "string" },
    output: { stored: "boolean", "key?": "string", "timestamp?": "string", ...grounded },
  },
  recall: {
    input: { key: "string", "default?": "any" },
    output: { data: "any", "found?": "boolean", "stored_at?": "string", ...grounded },
  },

  // Coordinate
  delegate: {
    risk: "medium",
    input: {
      task: "object",
      agent: "string",
      "constraints?": "object",
      "fresh_context?": "boolean",
      "model_family?": "string",
      "role?": "string",
      "read_only?": "boolean",
      ...senders,
    },
    output: {
      accepted: "boolean",
      "task_id?": "string",
      "agent?": "string",
      "effective?": {
        "fresh_context?": "boolean",
        "model_family?": "string",
        "role?": "string",
        "read_only?": "boolean",
        "identity?": "object",
      },
      "result?": "object",
      ...grounded,
    },
  },
  synchronize: {
    risk: "medium",
    input: { agents: "array<any>", state: "object", "timeout?": "string", ...senders },
    output: {
      synchronized: "boolean",
      "agreed_state?": "object",
      "participants?": "array<any>",
      "sender?": "string",
      "sender_identity?": "object",
      ...grounded,
    },
  },
  invoke: {
    risk: "medium",
    input: { workflow: "string", "input?": "object", "options?": "object" },
    output: { result: "object", "steps_executed?": "array<any>", "duration?": "string", ...grounded },
  },
  inquire: {
    input: { ambiguous_input: "any", "context?": "object", "max_questions?": "integer" },
    output: {
      questions: [{ "question?": "string", "parameter?": "string", "options?": "array<any>" }],
      ambiguity_analysis: {
        "missing_parameters?": "array<any>",
        "conflicting_interpretations?": "array<any>",
        "confidence_without_clarification?": "number",
      },
      ...judged,
    },
  },
};
