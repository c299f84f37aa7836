import type { Edition } from "../host/catalog.js";
import type { Input, Risk, Trigger } from "../language/model.js";

export interface WorkflowDocument {
  name: string;
  /** Of the catalog that it is in. */
  version: string;
  goal: string;
  risk: Risk;
  inputs: Input[];
  /** Each step's `store_as`. */
  steps: string[];
  triggers: Trigger[];
}

export function workflowsOf({ version, catalog }: Edition): WorkflowDocument[] {
  return catalog.workflows.map(({ name, goal, risk, inputs, steps, triggers }) => {
    return { name, version: version ?? "", goal, risk, inputs, steps: steps.map(({ storeAs }) => storeAs), triggers };
  });
}
