import type { Flags } from "../../model.js";
import { higherRisk } from "../../types/contracts.js";
import type { Draft } from "../workflows/outline.js";

/** A step can raise its capability's flags. Lowering one changes nothing, and is warned of. */
export function effectiveFlags({ block, capability, contract }: Draft): Flags {
  const warn = (name: "risk" | "mutation" | "requires_checkpoint" | "requires_approval", kept: string): void => {
    const message = `${capability} has "${name}: ${kept}", which a step cannot lower.`;
    block.at(name).report("W602", message, "Remove this line: it has no effect.");
  };
  const raised = (name: "mutation" | "requires_checkpoint" | "requires_approval", floor: boolean): boolean => {
    const declared = block.get(name);
    if (floor && declared === false) warn(name, "true");
    return floor || declared === true;
  };

  const declaredRisk = block.get("risk");
  const risk = higherRisk(contract.risk, declaredRisk);
  if (declaredRisk && declaredRisk !== risk) warn("risk", risk);
  return {
    risk,
    mutation: contract.mutationOverridable ? (block.get("mutation") ?? true) : raised("mutation", contract.mutation),
    requiresCheckpoint: raised("requires_checkpoint", contract.requiresCheckpoint),
    requiresApproval: raised("requires_approval", contract.requiresApproval),
  };
}
