import type { Gate } from "../language/model.js";
import { endByGate } from "./frames.js";
import { note, type At } from "./machine.js";
import { recover, rollBack } from "./recovery.js";
import { holds } from "./scope.js";
import { fail, leave, skip } from "./step.js";

/** False when a gate fired and has taken the step over. */
export function passesGates(at: At, phase: Gate["phase"]): boolean {
  for (const [index, gate] of at.step.gates.entries()) {
    // An error fires a gate, since gates are there to stop things; but it must not pass for a clean end.
    const fires = gate.phase === phase && (holds(at, gate.when, `gates[${index}]`) ?? gate.action !== "end");
    if (!fires) continue;
    note(at, "gate_fired", { gate: index, action: gate.action, message: gate.message });
    if (gate.action === "warn") continue;
    obey(at, gate, gate.action);
    return false;
  }
  return true;
}

function obey(at: At, gate: Gate, action: Exclude<Gate["action"], "warn">): void {
  const message = gate.message ?? `a gate fired: ${gate.when.text}`;
  const blocked = { code: "R403", message, reason: "gate" };
  switch (action) {
    case "skip":
      return skip(at, message);
    case "stop":
      return fail(at, blocked);
    case "rollback":
      at.pass.fault = blocked;
      return rollBack(at, null);
    case "end":
      at.pass.end = { step: at.step.index, message: gate.message };
      if (gate.phase === "after") return recover(at);
      leave(at);
      return endByGate(at, at.pass.end);
  }
}
