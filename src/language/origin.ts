import type { Template } from "./model.js";

/** Tells a person where a bound value comes from. */
export function originOf(template: Template): string {
  switch (template.kind) {
    case "literal":
      return "the workflow's text";
    case "reference":
      return template.reference.text;
    case "text":
      return template.parts.map((part) => (typeof part === "string" ? part : part.text)).join("");
    case "list":
      return `[${template.items.map(originOf).join(", ")}]`;
    case "map":
      return `{${template.entries.map(([key, item]) => `${key}: ${originOf(item)}`).join(", ")}}`;
  }
}
