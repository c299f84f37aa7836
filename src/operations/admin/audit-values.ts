// The users' values of one audit entry, as text that has each of them once. An approval mostly shows what its step
// is given, or parts of that, or a whole of which the step is given parts.
import { Table } from "../../engine/cells.js";
import { isObject, type Json, type JsonObject } from "../../util/json.js";

/** Each is looked for among the others, so a value with more parts than this stays whole. */
const MOST_PARTS = 100;

/** The values, with the place of its JSON in the text in place of each part. */
const layouts = new Table<Record<string, Json>>("layout");
const parts = new Table<Json>("part");

function mapParts(values: JsonObject, change: (part: Json) => Json): JsonObject {
  const mapOne = (value: Json): Json => {
    if (Array.isArray(value) && value.length <= MOST_PARTS) return value.map(change);
    if (!isObject(value) || Object.keys(value).length > MOST_PARTS) return change(value);
    return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, change(part)]));
  };
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, mapOne(value)]));
}

export function pack(values: JsonObject): string {
  const all: string[] = [];
  mapParts(values, (part) => all.push(JSON.stringify(part)));
  const text = all
    .sort((a, b) => b.length - a.length)
    .reduce((text, part) => (text.includes(part) ? text : text + part), "");
  const layout = mapParts(values, (part) => {
    const json = JSON.stringify(part);
    return `${text.indexOf(json)}+${json.length}`;
  });
  return `${JSON.stringify(layout)}\n${text}`;
}

export function unpack(packed: string): JsonObject {
  const [layout = "", text = ""] = packed.split("\n");
  return mapParts(layouts.decode(layout), (place) => {
    const [from = 0, length = 0] = typeof place === "string" ? place.split("+").map(Number) : [];
    return parts.decode(text.slice(from, from + length));
  });
}
