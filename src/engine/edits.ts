// What approvers have changed in a gated step's inputs. An edit holds for as long as the step asks for the same: in a
// later pass, and in a run that retries this one. Both ask for approval again, of the edited values.
import type { Step } from "../language/model.js";
import { holderOf } from "../language/target.js";
import { digest } from "../util/digest.js";
import { isObject, member, type JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import { inputsOf, storeInputs, type At, type Gated } from "./machine.js";
import { routeOf } from "./routes.js";

export interface Edit {
  /** A digest of the inputs that the step asked for. */
  asked: string;
  set: JsonObject;
}

/** By route. */
export const edits = new Table<Edit>("edit");

export function fieldsOf(step: Pick<Step, "capability">, inputs: JsonObject): JsonObject {
  const holder = holderOf(step);
  const fields = holder === null ? inputs : member(inputs, holder);
  return isObject(fields) ? fields : {};
}

export function withEdit(step: Pick<Step, "capability">, inputs: JsonObject, set: JsonObject): JsonObject {
  const [holder, fields] = [holderOf(step), { ...fieldsOf(step, inputs), ...set }];
  return holder === null ? fields : { ...inputs, [holder]: fields };
}

export function editOf(at: Gated): Edit | undefined {
  return at.step.approval?.editable && edits.find(at.machine.cells, routeOf(at));
}

export function applyEdit(at: At, set: JsonObject): void {
  const { asked = digest(inputsOf(at)), set: earlier } = editOf(at) ?? {};
  edits.set(at.machine.cells, routeOf(at), { asked, set: { ...earlier, ...set } });
  const fields = fieldsOf(at.step, inputsOf(at));
  storeInputs(at, withEdit(at.step, inputsOf(at), set));
  const changes = Object.entries(set).map(([field, after]) => ({
    step: at.step.storeAs,
    field,
    before: member(fields, field),
    after,
  }));
  for (let caller = at.machine.callerOf(at.frame); caller; caller = at.machine.callerOf(caller.frame))
    if (caller.pass.call) (caller.pass.editedBelow ??= []).push(...changes);
}

export function applyEarlierEdit(at: At): void {
  const edit = editOf(at);
  if (!edit) return;
  if (edit.asked === digest(inputsOf(at))) applyEdit(at, edit.set);
  else edits.delete(at.machine.cells, routeOf(at));
}
