// A value that an approver may edit must not be used again as it was.
import { expect, test } from "vitest";
import { checkCatalog } from "../../src/language/catalog.js";
import { catalogOf, gated, invoke, step } from "../support/steps.js";

const declare = (id, mutation = false) => ({ id, domain: null, risk: "low", mutation, input: null, output: null });
const declarations = [
  ...["price", "draft", "book"].map((id) => declare(id)),
  declare("pay", true),
  declare("hold", true),
];
const refused = (workflows) =>
  checkCatalog(catalogOf(workflows), { header: null, host: { declarations } }).diagnostics.filter(
    ({ severity }) => severity === "error",
  );

const CENTS = { cents: "${price.cents}" };
const pay = (input = CENTS, members = {}) => gated("pay", { input, "x-editable": ["cents"], ...members });
const book = (input, members = {}) => step("book", { input, ...members });
const inner = { inputs: ["cents"], steps: [pay({ cents: "${cents}" })] };

test.each([
  ["the value", [pay(), book(CENTS)]],
  ["a whole that holds it", [pay(), book({ all: "${price}" })]],
  ["text with it", [pay(), book({ text: "We paid ${price.cents}." })]],
  ["it in a condition", [pay(), book({}, { condition: "${price.cents} == 1" })]],
  ["it beside the step", [book(CENTS, { parallel_group: "g" }), pay(CENTS, { parallel_group: "g" })]],
  ["what was made of it", [step("draft", { input: CENTS }), pay(), book({ text: "${draft.text}" })]],
  ["what a nested run may edit", [invoke("inner", { input: CENTS }), book(CENTS)]],
  ["a part of what was passed on whole", [invoke("inner", { input: "${price}" }), book(CENTS)]],
])("a step that reads %s is refused", (_, steps) => {
  expect(refused({ w: [step("price"), ...steps], inner })).toMatchObject([
    { code: "INVOQ_UNEDITED_VALUE", message: expect.stringContaining("keeps its old value") },
  ]);
});

test.each([
  ["its stores", {}, "${inner.result.price.cents}"],
  ["its declared result", { "x-result": { text: "${draft.text}" } }, "${inner.result.text}"],
])("the old value is refused where a nested run gives it in %s", (_, members, read) => {
  const inner = { ...members, steps: [step("price"), step("draft", { input: CENTS }), pay()] };
  expect(refused({ w: [invoke("inner"), book({ read })], inner })).toMatchObject([{ code: "INVOQ_UNEDITED_VALUE" }]);
  expect(refused({ w: [invoke("inner"), book({ all: "${inner.result}" })], inner })).toEqual([]);
});

test("a result that holds the old value is refused", () => {
  expect(refused({ w: { "x-result": CENTS, steps: [step("price"), pay()] } })).toMatchObject([
    { code: "INVOQ_UNEDITED_VALUE" },
  ]);
});

test.each([
  ["the step's output", [pay(), book({ cents: "${pay.cents}" })]],
  ["another field", [pay({ ...CENTS, to: "${price.to}" }), book({ to: "${price.to}" })]],
  ["the value before the approval", [book(CENTS), pay()]],
  ["the output of an earlier effect", [step("hold", { input: CENTS }), pay(), book({ id: "${hold.id}" })]],
  ["the old value on purpose", [pay(), book(CENTS, { "x-reads-unedited": true })]],
])("a step may read %s", (_, steps) => {
  expect(refused({ w: [step("price"), ...steps] })).toEqual([]);
});
