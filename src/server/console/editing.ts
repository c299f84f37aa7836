// The form in which an approver changes a request's editable fields.
import type { Approval } from "../../run/documents/notices.js";
import type { Json, JsonObject } from "../../util/json.js";
import type { Request } from "./api.js";
import { h, type Child } from "./dom.js";
import { labelled } from "./parts.js";
import { change, isSame, labelOf, memberOf, membersOf, section, value, type Naming, type Row } from "./values.js";

const EXACT_DIGITS = 15;
const HOLDERS: Record<string, string> = { invoke: "input", delegate: "task" };

type Item = Approval | Request;

function holderOf({ capability }: Item): string | undefined {
  return Object.hasOwn(HOLDERS, capability) ? HOLDERS[capability] : undefined;
}

function namingOf(item: Item): Naming {
  return { labels: "labels" in item ? item.labels : {}, path: ["inputs", holderOf(item)].filter(Boolean).join(".") };
}

/** The object that has the fields which can be edited. */
function fieldsOf(item: Item): Json {
  const holder = holderOf(item);
  return holder ? memberOf(item.inputs, holder) : item.inputs;
}

/** What the step will act on, with the edited fields first. */
export function editedFirst(item: Item, most: number): Row[] {
  return membersOf(Object.assign({}, item.edited, fieldsOf(item)), { ...namingOf(item), most });
}

/** Each of these fields, with its old value beside the new. */
export function editedIn(item: Request, set: JsonObject): Row[] {
  return Object.entries(set).map(([name, json]) => [
    labelOf(name, namingOf(item)),
    change(memberOf(fieldsOf(item), name), json),
  ]);
}

/** A sentence for each editable field that has another value than was meant. */
export function otherValues(meant: Request, actual: Request): Child {
  return meant.editable.map((name) => {
    const [expected, json] = [memberOf(fieldsOf(meant), name), memberOf(fieldsOf(actual), name)];
    return !isSame(expected, json) && h("strong", {}, labelOf(name, namingOf(actual)), " is ", value(json), ". ");
  });
}

/** The request as it will be, for the approver to confirm. */
export function withEdit(item: Request, set: JsonObject): Request {
  const holder = holderOf(item);
  const changed = holder ? { [holder]: Object.assign({}, fieldsOf(item), set) } : set;
  const inputs = { ...item.inputs, ...changed };
  const shown = item.shown.map((json) => (isSame(json, item.inputs) ? inputs : json));
  return { ...item, inputs, shown, changes: [], edited: null };
}

/** `read` gives only the fields that have been changed, or else what is wrong with one. */
export function editorOf(item: Request): { form: Child; read: () => JsonObject | string } {
  const fields = item.editable.map((name) => {
    const was = memberOf(fieldsOf(item), name);
    const text = typeof was === "string" ? was : was === null ? "" : JSON.stringify(was);
    const control =
      typeof was === "number" ? h("input", { inputmode: "decimal", autocomplete: "off" }) : h("textarea", { rows: 3 });
    control.value = text;
    // As the browser has it, which may have changed its line breaks.
    return { name, was, control, text: control.value, label: labelOf(name, namingOf(item)) };
  });
  const read = (): JsonObject | string => {
    const set: [string, Json][] = [];
    for (const { name, was, control, label } of fields.filter(({ control, text }) => control.value !== text)) {
      const reading = parsed(control.value, was);
      if ("problem" in reading) return `${label}: ${reading.problem}`;
      if (!isSame(reading.json, was)) set.push([name, reading.json]);
    }
    return Object.fromEntries(set);
  };
  const form = fields.map(({ label, was, control }) =>
    labelled(label, control, typeof was === "number" && `Before: ${was}`),
  );
  return { form: section("What you can change", form, "editor"), read };
}

type Reading = { json: Json } | { problem: string };

/** Text stays text. A field that had no value takes either. */
function parsed(text: string, was: Json): Reading {
  if (typeof was === "string") return { json: text };
  const looksLikeNumber = /^-?[1-9][\d.,]*$/.test(text.trim());
  if (typeof was === "number" || (was === null && looksLikeNumber)) return numberIn(text.trim());
  try {
    // oxlint-disable-next-line typescript/no-unsafe-assignment -- Whatever this gives is JSON.
    return { json: JSON.parse(text) };
  } catch {
    return was === null ? { json: text } : { problem: "write it as JSON, as it was." };
  }
}

function numberIn(text: string): Reading {
  // Half the world groups thousands with the mark that the other half puts before decimals.
  const [, whole, rest] = /^(-?[1-9]\d{0,2})[.,](\d{3})$/.exec(text) ?? [];
  if (whole && rest) {
    const [large, small] = [whole + rest, String(Number(`${whole}.${rest}`))];
    const spelt = rest.endsWith("0") ? small : `${small}0`;
    return { problem: `does ${text} mean ${large} or ${small}? Write either ${large} or ${spelt}.` };
  }
  if (!/^-?\d+(\.\d+)?$/.test(text))
    return { problem: "write a number with digits and a point only, such as 1200 or 12.5." };
  const isExact = text.replaceAll(/^[-0.]+|\./g, "").length <= EXACT_DIGITS;
  return isExact ? { json: Number(text) } : { problem: "that has too many digits to be kept exactly." };
}
