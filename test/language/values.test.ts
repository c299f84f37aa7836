import { describe, expect, test } from "vitest";
import { CAPABILITIES } from "../../src/language/capabilities.js";
import { parseDuration } from "../../src/util/duration.js";
import { evaluate } from "../../src/language/evaluate.js";
import { member } from "../../src/util/json.js";
import { isStandard, precedes } from "../../src/language/ontology.js";
import { providerFor } from "../../src/language/providers.js";
import { closest } from "../../src/util/suggest.js";
import { parseType } from "../../src/language/syntax/annotation.js";
import { parseExpression } from "../../src/language/syntax/expression.js";

describe("expressions", () => {
  const stores = { order: { cents: 250, tags: ["rush", "gift"], owner: { name: "Zoë" } } };
  const valueOf = (text) => evaluate(parseExpression(text).expression, (root) => member(stores, root));

  test.each([
    "${order.cents} >= 2.5e2 && ${order.cents: number} < 251",
    '${order.owner} == {"name": "Zo\\u00eb"}',
    '${order.tags[1:]} == ["gift"] && ${order.tags[9]} == null',
    '"rush" in ${order.tags} && "name" in ${order.owner} && !("constructor" in ${order.owner})',
    "${order.constructor} == null && ${order.tags.length} == null",
    '"\\uff00" < "🙂" && false < true',
    "false && false || !false == true",
    "${nope} > 1 || true",
    "!(${nope} && false)",
  ])("%s holds", (text) => expect(valueOf(text)).toEqual({ value: true }));

  test.each(["${order.cents}", "${nope} > 1 && true", '"1" < 2', '"a" in ${nope}', "!null"])("%s is an error", (text) =>
    expect(valueOf(text)).toHaveProperty("error"),
  );

  test.each([
    ["1 < 2 < 3", 7],
    ["order == 1", 1],
    ["[1, ${a}] == []", 5],
    ['{"a": 1, "a": 2} == {}', 10],
    ['"\\ud83d" == ""', 1],
    ["9007199254740993 > 0", 1],
    ["(true", 6],
    [`${"!".repeat(33)}true`, 34],
    [`"${"é".repeat(2048)}"`, 1],
  ])("fault %# is V108", (text, column) => expect(parseExpression(text)).toMatchObject({ code: "V108", column }));

  test("what a lookup throws is not taken for an evaluation error", () => {
    const lookup = () => {
      throw new Error("not loaded");
    };
    expect(() => evaluate(parseExpression("${a} || true").expression, lookup)).toThrow("not loaded");
  });
});

test.each([
  ["250ms", 250],
  ["2d", 172_800_000],
  ["P1DT1H1M1.5S", 90_061_500],
  ["PT0.000000001S", 1],
  ...["", "5", "1.5s", "1h30m", "P", "P1DT", "P1W", "PT1S1M", "PT1.5M"].map((text) => [text, null]),
])("the duration %j is %s ms", (text, ms) => expect(parseDuration(text)).toBe(ms));

test("the ontology has 36 capabilities, all of whose types parse", () => {
  const typesIn = (entry) => (typeof entry === "string" ? [entry] : Object.values(entry).flatMap(typesIn));
  const types = Object.values(CAPABILITIES).flatMap(({ input, output }) => typesIn([input, output]));
  expect(Object.keys(CAPABILITIES)).toHaveLength(36);
  expect(types.filter((type) => !parseType(type))).toEqual([]);
  expect(isStandard("constructor")).toBe(false);
});

test("precedes is transitive, and runs one way", () => {
  expect([precedes("plan", "audit"), precedes("audit", "plan"), precedes("plan", "plan")]).toEqual([
    true,
    false,
    false,
  ]);
});

test("the most specific provider serves a domain", () => {
  const providers = [null, "a.b", "a"].map((domain) => ({ id: "x", domain }));
  const chosen = ["a.b.c", "a.bc", "ab", null].map((domain) => providerFor(providers, "x", domain).domain);
  expect(chosen).toEqual(["a.b", "a", null, null]);
  expect(providerFor(providers, "y", null)).toBeUndefined();
});

test("only a near name is suggested", () => {
  expect(["rsik", "Store-As", "banana"].map((word) => closest(word, ["risk", "store_as"]))).toEqual([
    "risk",
    "store_as",
    undefined,
  ]);
});
