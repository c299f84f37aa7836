import type { Step } from "./model.js";

/** The workflow that an `invoke` names in so many words, or else nothing. */
export function targetOf({ capability, workflowId, bindings }: Step): string {
  if (capability !== "invoke" || workflowId !== null) return workflowId ?? "";
  const bound = bindings.kind === "map" ? bindings.entries.find(([key]) => key === "workflow")?.[1] : undefined;
  return bound?.kind === "literal" && typeof bound.value === "string" ? bound.value : "";
}

/** The input whose members the step passes on to a workflow or an agent. Null where those are its inputs themselves. */
export function holderOf({ capability }: Pick<Step, "capability">): string | null {
  return capability === "invoke" ? "input" : capability === "delegate" ? "task" : null;
}
