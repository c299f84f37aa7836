// The form in which an approver changes a request's editable fields.
import type { Json, JsonObject } from "../../util/json.js";
import type { Request } from "./api.js";
import { h, type Child } from "./dom.js";
import { labelOf, memberOf, section, value, type Row } from "./values.js";

export interface Editor {
  form: Child;
  /** Only the fields that have been changed, or else what is wrong with one. */
  read: () => JsonObject | string;
}

const HOLDERS: Record<string, string> = { invoke: "input", delegate: "task" };

function holderOf({ capability }: Request): string | undefined {
  return Object.hasOwn(HOLDERS, capability) ? HOLDERS[capability] : undefined;
}

function labelFor(item: Request, name: string): string {
  return labelOf(name, { labels: item.labels, path: ["inputs", holderOf(item)].filter(Boolean).join(".") });
}

export function editedIn(item: Request, set: JsonObject): Row[] {
  return Object.entries(set).map(([name, json]) => [labelFor(item, name), value(json)]);
}

/** The request as it will be, for the approver to confirm. */
export function withEdit(item: Request, set: JsonObject): Request {
  const holder = holderOf(item);
  const inputs = {
    ...item.inputs,
    ...(holder ? { [holder]: Object.assign({}, memberOf(item.inputs, holder), set) } : set),
  };
  const shown = item.shown.map((json) => (JSON.stringify(json) === JSON.stringify(item.inputs) ? inputs : json));
  return { ...item, inputs, shown, changes: [], edited: null };
}

export function editorOf(item: Request): Editor {
  const holder = holderOf(item);
  const fields = (item.editable ?? []).map((name) => {
    const was = memberOf(holder ? memberOf(item.inputs, holder) : item.inputs, name);
    const text = typeof was === "string" ? was : was === null ? "" : JSON.stringify(was);
    const control =
      typeof was === "number" ? h("input", { inputmode: "decimal", autocomplete: "off" }) : h("textarea", { rows: 3 });
    control.value = text;
    // As the browser has it, which may have changed its line breaks.
    return { name, was, control, text: control.value, label: labelFor(item, name) };
  });
  const read = (): JsonObject | string => {
    const changed = fields.filter(({ control, text }) => control.value !== text);
    const values = changed.map(({ name, was, control, label }) => ({ name, label, json: parsed(control.value, was) }));
    const faulty = values.find(({ json }) => json === undefined);
    if (faulty)
      return `${faulty.label} must be written as it was: a number, for instance, with digits and a point only.`;
    return Object.fromEntries(values.map(({ name, json = null }) => [name, json]));
  };
  return {
    form: section(
      "What you can change",
      fields.map(({ label, control }) => h("label", {}, label, control)),
      "editor",
    ),
    read,
  };
}

/** Text stays text. A field that had no value takes either. */
function parsed(text: string, was: Json): Json | undefined {
  if (typeof was === "string") return text;
  try {
    // oxlint-disable-next-line typescript/no-unsafe-return -- Whatever this gives is JSON.
    return JSON.parse(text);
  } catch {
    return was === null ? text : undefined;
  }
}
