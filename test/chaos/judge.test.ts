// A judge that cannot fail would prove nothing.
import { expect, test } from "vitest";
import { judge } from "./judge.js";

const effect = (name, at, more = {}) => ({ name, what: name, isEffect: true, pid: 1, at, answeredAt: at + 1, ...more });
const undo = (name, at, because?) => ({ ...effect(`undo ${name}`, at), isEffect: false, undoes: name, because });
const run = (kind, status, entries, more = {}) => {
  return { tag: kind, runId: "run_1", kind, sentAt: 1, result: status && { status }, entries, ...more };
};
const inOrder = [effect("charge", 10), effect("ship", 20)];
const failing = [effect("charge", 10), effect("flaky", 20), undo("flaky", 30, "outcome_unknown")];
const KILL = { pids: [1], from: 20, to: 25 };
const alert = (message) => [{ run_id: "run_1", message }];

function broken(accounts, faults = [], alerts = []) {
  const verdicts = Object.entries(judge(accounts, faults, alerts));
  return verdicts.flatMap(([check, violations]) => (violations.length > 0 ? check : [])).join("; ");
}

test.each([
  ["every accepted run ended", [run("limited", null, [])]],
  ["no effect started twice", [run("limited", "completed", [effect("charge", 5), ...inOrder])]],
  [
    "no effect ran unapproved",
    [run("approved", "completed", [effect("charge", 5), effect("pay", 6)], { approvedAt: 7 })],
  ],
  ["undone or alerted", [run("delegated", "failed", failing)], [KILL], alert("step 'delegated > flaky' stands")],
  ["expected outcome", [run("limited", "completed", inOrder.slice(1))]],
  ["expected outcome", [run("limited", "completed", inOrder.toReversed())]],
  ["in flight at a fault", [run("delegated", "failed", [...failing, undo("charge", 40)])], [{ ...KILL, pids: [2] }]],
  ["no limit was exceeded", Array(4).fill(run("limited", "completed", inOrder))],
])("the check '%s' fails alone on a ledger that breaks it", (check, accounts, faults?, alerts?) => {
  expect(broken(accounts, faults, alerts)).toMatch(new RegExp(`^[^;]*${check}$`));
});

test("an effect that stands is excused by an alert that names it", () => {
  expect(broken([run("delegated", "failed", failing)], [KILL], alert("step 'delegated > charge' stands"))).toBe("");
});
