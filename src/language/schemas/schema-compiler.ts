// JSON Schema, by Ajv. Loading that takes a tenth of a second, so what a producer runs imports this on demand.
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020, str, type FuncKeywordDefinition, type Options } from "ajv/dist/2020.js";
import type { Json, JsonObject } from "../../util/json.js";
import { mapSchemas, schemasIn } from "./subschemas.js";

/** Unicode mode refuses needless escapes, such as `\-`, which other languages' patterns are full of. */
function regExp(pattern: string, flags: string): RegExp {
  try {
    return new RegExp(pattern, flags);
  } catch {
    return new RegExp(pattern);
  }
}

const OPTIONS: Options = {
  strict: false,
  validateFormats: false,
  validateSchema: false,
  ownProperties: true,
  code: { regExp: Object.assign(regExp, { code: "regExp" }) },
};

/** Ajv's own divides in binary, where 19.99 is no multiple of 0.01. */
const MULTIPLE_OF: FuncKeywordDefinition = {
  keyword: "multipleOf",
  type: "number",
  errors: false,
  error: { message: ({ schemaCode }) => str`must be multiple of ${schemaCode}` },
  validate(divisor: number, value: number) {
    const [top, bottom] = [decimalOf(value), decimalOf(divisor)];
    const shift = top.exponent - bottom.exponent;
    const scale = 10n ** BigInt(Math.abs(shift));
    return (shift > 0 ? (top.digits * scale) % bottom.digits : top.digits % (bottom.digits * scale)) === 0n;
  },
};

function decimalOf(value: number): { digits: bigint; exponent: number } {
  const [mantissa = "", exponent] = value.toExponential().split("e");
  const [whole = "", fraction = ""] = mantissa.split(".");
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}

/** Each compiles its meta-schema once, which takes longer than any schema of a user's. */
const judges = { latest: new Ajv2020(OPTIONS), tuples: new Ajv2019(OPTIONS) };

/** Up to 2019 a tuple was a list of `items`. Whatever else those drafts say, 2020 takes too. */
function hasOldTuples(root: JsonObject): boolean {
  return schemasIn(root).some(({ schema }) => Array.isArray(schema.items));
}

/** With `$async`, a check would give a promise, which passes for true. The rest are draft 4's spellings. */
function modernize({ $schema, $async, id, ...schema }: JsonObject): JsonObject {
  const { exclusiveMinimum, exclusiveMaximum, ...others } = schema;
  const above = exclusiveMinimum === true ? schema.minimum : exclusiveMinimum;
  const below = exclusiveMaximum === true ? schema.maximum : exclusiveMaximum;
  return {
    ...others,
    ...(above !== undefined && above !== false && { exclusiveMinimum: above }),
    ...(below !== undefined && below !== false && { exclusiveMaximum: below }),
  };
}

/** Throws if the schema itself is faulty. */
export function compile(schema: JsonObject, subject: string): (value: Json) => string | null {
  const judge = hasOldTuples(schema) ? judges.tuples : judges.latest;
  void judge.validateSchema(mapSchemas(schema, modernize), true);
  return compileSound(schema, subject);
}

/** For a schema that has passed `compile` before. */
export function compileSound(schema: JsonObject, subject: string): (value: Json) => string | null {
  // An instance keeps every schema, and refuses a second with the same `$id`.
  const ajv = hasOldTuples(schema) ? new Ajv2019(OPTIONS) : new Ajv2020(OPTIONS);
  const validate = ajv.removeKeyword("multipleOf").addKeyword(MULTIPLE_OF).compile(mapSchemas(schema, modernize));
  return (value) => (validate(value) ? null : ajv.errorsText(validate.errors, { dataVar: subject }));
}

/** The keywords that this schema may use, each with the types of value that it applies to, if not to all. */
export function keywordsFor(schema: JsonObject): Map<string, string[]> {
  const ajv = hasOldTuples(schema) ? judges.tuples : judges.latest;
  return new Map(
    Object.keys(ajv.RULES.keywords).map((keyword) => {
      const definition = ajv.getKeyword(keyword);
      return [keyword, typeof definition === "object" ? definition.type : []];
    }),
  );
}
