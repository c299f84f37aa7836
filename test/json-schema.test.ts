import { expect, test } from "vitest";
import { compileSchema } from "../src/language/schemas/json-schema.js";

const DRAFT_7 = "http://json-schema.org/draft-07/schema#";
const pair = { $schema: DRAFT_7, items: [{ type: "string" }, { $ref: "#/items/0" }], additionalItems: false };

test.each([
  [{ multipleOf: 0.01 }, [19.99, 0.07, -4.35, 0, 1234567890123.45, 1e21, "text"], [19.995, 1e-9, 0.1 + 0.2]],
  [{ multipleOf: 1e-8 }, [0.00000003], [1.5e-8]],
  [{ multipleOf: 5 }, [10, 1e22], [7, 5.000000001]],
  [
    pair,
    [["a", "b"]],
    [
      ["a", 1],
      ["a", "b", "c"],
    ],
  ],
  [{ $schema: DRAFT_7, prefixItems: [{ type: "string" }] }, [["a", 1]], [[1]]],
  [{ id: "draft-4", minimum: 0, exclusiveMinimum: true, maximum: 5, exclusiveMaximum: false }, [1, 5], [0, 6]],
  [{ pattern: "^\\d{3}\\-[\\w-.]+$" }, ["123-a.b"], ["123"]],
  [{ pattern: "^\\p{L}$" }, ["é"], ["1"]],
  [{ $async: true, type: "object", properties: { id: { type: "string" } } }, [{ id: "a" }], [{ id: 1 }]],
  [{ format: "email", minimun: 3 }, ["a", 1], []],
])("%j takes what fits it, and nothing else", async (schema, good, bad) => {
  const check = await compileSchema(schema, "reply");
  expect(good.map(check)).toEqual(good.map(() => null));
  expect(bad.map(check)).toEqual(bad.map(() => expect.stringMatching(/^reply/)));
});

test.each([{ type: "strng" }, { multipleOf: 0 }, { required: true }, { $ref: "#/nowhere" }])(
  "%j does not compile",
  (schema) => expect(compileSchema(schema, "reply")).rejects.toThrow(/type|multipleOf|required|nowhere/),
);
