import { CODE_NAMES, severityOf, type Code } from "../../src/language/codes.js";
import { code, table } from "./markdown.js";
import { MEANINGS } from "./meanings.js";

const HEADINGS = { error: "Errors", warning: "Warnings", advice: "Advice" };

export function codesPage(): string[] {
  const codes = Object.keys({ ...CODE_NAMES, ...MEANINGS }) as Code[];
  const odd = codes.filter((id) => !(id in CODE_NAMES && id in MEANINGS));
  if (odd.length > 0) throw new Error(`src/language/codes.ts and meanings.ts disagree about ${odd.join(", ")}`);

  const rowOf = (id: Code) => [code(id), code(CODE_NAMES[id]), MEANINGS[id]];
  return [
    "# Validator codes",
    "`invoq validate` reports these. [Errors](errors.md) explains its report, and has the codes of failed runs.",
    ...Object.entries(HEADINGS).flatMap(([severity, heading]) => [
      `## ${heading}`,
      table(["Code", "Name", "Meaning"], codes.filter((id) => severityOf(id) === severity).map(rowOf)),
    ]),
  ];
}
