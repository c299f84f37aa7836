// A judge that cannot fail would prove nothing.
import { expect, test } from "vitest";
import { judge, NEEDLESS } from "./judge.js";

const pay = { what: "pay", isEffect: true };
const undo = { what: "undo pay", undoes: "pay" };
const failed = (entry) => ({ ...entry, failed: true });
const run = (status, entries, ends = status) => ({ tag: "run", ends, result: status && { status }, entries });
const broken = (account) => Object.entries(judge([account])).flatMap(([check, found]) => (found[0] ? check : []));

test.each([
  [NEEDLESS, run("failed", [pay, undo])],
  [NEEDLESS, run("failed", [undo])],
  [NEEDLESS, run("completed", [failed(pay), undo, pay, undo])],
  ["every run ended as it should", run(null, [pay], "completed")],
  ["every run ended as it should", run("failed", [], "completed")],
  ["every step was done once", run("completed", [pay, pay])],
  ["every step was done once", run("completed", [])],
  ["every effect that failed was undone", run("failed", [failed(pay), failed(undo)])],
  ["every effect that failed was undone", run("completed", [failed(pay), pay])],
])("the check '%s' fails alone on a ledger that breaks it", (check, account) => {
  expect(broken(account)).toEqual([check]);
});

test("the undo of a call that failed is needed, however many attempts it takes", () => {
  expect(broken(run("completed", [failed(pay), failed(undo), undo, pay]))).toEqual([]);
});

test("a needless undo counts once, however many attempts it takes", () => {
  expect(judge([run("failed", [pay, failed(undo), undo])])[NEEDLESS]).toHaveLength(1);
});
