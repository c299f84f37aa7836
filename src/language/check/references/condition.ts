import type { Code } from "../../codes.js";
import type { Condition } from "../../model.js";
import { parseExpression } from "../../syntax/expression.js";
import type { Site } from "../site.js";
import type { Features } from "../workflows/features.js";
import type { Scope } from "./infer.js";
import { checkOperands } from "./operands.js";
import * as shapes from "../../shapes.js";

/** Null when the site holds no text, or that does not parse. */
export function compileCondition(site: Site, scope: Scope, features: Features, spared: Code[] = []): Condition | null {
  const text = site.read(shapes.expression);
  if (text === undefined) return null;
  const parsed = parseExpression(text);
  if ("code" in parsed) {
    site.report(parsed.code, parsed.message, parsed.fix, { column: parsed.column });
    return null;
  }
  if ([...parsed.columns.keys()].some((node) => node.kind === "compare" && node.operator === "in")) {
    features.since11(site, 'The operator "in"');
  }
  checkOperands(parsed, scope, (code, ...problem) => {
    if (!spared.includes(code)) site.report(code, ...problem);
  });
  return { text, expression: parsed.expression };
}
