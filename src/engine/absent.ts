// The standard writes a reference that reads null into text as "null". What acts must not be given such text.
import type { Reference, Step, Template, Workflow } from "../language/model.js";
import { absentInText, inputReferencesOf, inputsOf, type Lookup } from "../language/resolve.js";
import { targetOf } from "../language/target.js";
import type { Fault } from "./faults.js";
import type { At } from "./machine.js";
import { mayAct, type Program } from "./program.js";
import { scopeOf } from "./scope.js";

/** Whether the step acts or is shown to an approver, or may lead to one that is. An `audit` only keeps a note. */
function matters(program: Program, step: Step): boolean {
  if (mayAct(step) || step.approval || (step.mutation && step.capability !== "audit")) return true;
  if (step.capability !== "invoke") return false;
  const target = program.find(targetOf(step));
  return !target || mayMatter(program, target.workflow);
}

function mayMatter(program: Program, { code, steps }: Workflow): boolean {
  return code !== undefined || steps.some((step) => matters(program, step));
}

function faultOf(place: string, { text }: Reference): Fault {
  const fix = "give it a value or a default, or bind it alone to pass null";
  const message = `${text} has no value, and would be written as "null" in the text of ${place}; ${fix}`;
  return { code: "R402", message, reason: "missing_value" };
}

export function absenceInInputs(at: At): Fault | null {
  if (at.pass.call) return null;
  const scope = scopeOf(at);
  const [absent] = inputsOf(at.step).flatMap((template) => absentInText(template, scope));
  return absent && matters(at.machine.program, at.step) ? faultOf("its inputs", absent) : null;
}

export function absenceInContext(at: At, inject: Template): Fault | null {
  const { machine, frame } = at;
  const read = machine
    .planOf(frame)
    .workflow.steps.filter((step) => step.reads.includes("_recovery") && matters(machine.program, step))
    .flatMap((step) => [...inputReferencesOf(step), ...(step.approval?.shows ?? [])])
    .filter(({ root }) => root === "_recovery");
  const [absent] = (inject.kind === "map" ? inject.entries : [])
    .filter(([key]) => read.some(({ path: [first = key] }) => first === key))
    .flatMap(([, template]) => absentInText(template, scopeOf(at)));
  return absent ? faultOf("inject_context", absent) : null;
}

export function absenceInKeys(program: Program, name: string, lookup: Lookup): Fault | null {
  const { workflow } = program.get(name);
  const [absent] = workflow.limits.flatMap(({ key }) => (key ? absentInText(key, lookup) : []));
  return absent && mayMatter(program, workflow) ? faultOf("an x-concurrency key", absent) : null;
}
