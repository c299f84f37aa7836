// A judge that cannot fail would prove nothing.
import { expect, test } from "vitest";
import { judge } from "./judge.js";

const effect = (name, at, more = {}) => {
  return { name, what: name, key: name, isEffect: true, pid: 1, sentAt: at, at, answeredAt: at + 1, ...more };
};
const undo = (name, at, because?) => ({ ...effect(`undo ${name}`, at), isEffect: false, undoes: name, because });
const run = (kind, status, entries, more = {}) => {
  const account = { tag: kind, runId: "run_1", kind, sentAt: 1, asks: [], approvedAt: {} };
  return { ...account, result: status && { status }, entries, ...more };
};
const inOrder = [effect("charge", 10), effect("ship", 20)];
const KILL = { pids: [1], from: 5, to: 25 };
const alert = (message, needs_person = true) => [{ run_id: "run_1", message, needs_person }];
const asked = (outcome, at = 5000) => ({ asks: [{ what: "courier", key: "courier", outcome, at }] });
const stubborn = run("stubborn", "failed", [effect("stubborn", 10), undo("stubborn", 20)]);
const flaky = (because) => run("flaky", "failed", [effect("flaky", 10), undo("flaky", 20, because)]);

const again = effect("courier", 5010, { pid: 2 });
const late = effect("courier", 6000, { sentAt: 10 });
const sentLate = effect("courier", 6000);
const courier = (entries, asks) => [run("courier", "completed", entries, asks)];

function broken(accounts, faults = [], alerts = []) {
  const verdicts = Object.entries(judge(accounts, faults, alerts));
  return verdicts.flatMap(([check, violations]) => (violations.length > 0 ? check : [])).join("; ");
}

test.each([
  ["every accepted run ended", [run("limited", null, [])]],
  ["no effect started twice", [run("limited", "completed", [effect("charge", 5), ...inOrder])]],
  ["no effect started twice", courier([again, late], asked("unknown")), [KILL]],
  ["no effect started twice", courier([{ ...again, key: "new" }, late], asked("not_happened")), [KILL]],
  ["no effect started twice", courier([again, sentLate], asked("not_happened")), [KILL]],
  ["no effect started twice", courier([again, late, { ...late }], asked("not_happened")), [KILL]],
  [
    "no effect ran unapproved",
    [
      run("approved", "completed", [effect("charge", 5), effect("pay", 6, { isGated: true })], {
        approvedAt: { pay: 7 },
      }),
    ],
  ],
  ["no undo was needless", [flaky("outcome_unknown")], [KILL]],
  ["undone or alerted", [stubborn], [], alert("step 'other' stands")],
  ["without faults", [run("limited", "completed", inOrder.slice(1))], [KILL]],
  ["without faults", [run("limited", "completed", inOrder.toReversed())]],
  ["without faults", [run("limited", "failed", [])], [KILL]],
  ["were asked about", courier([effect("courier", 10)], asked("happened")), [{ ...KILL, pids: [2] }]],
  ["a fault had caused", [stubborn], [], [...alert("step 'stubborn' stands"), ...alert("It is suspended.", false)]],
  ["a fault had caused", [flaky("agent_error")], [], alert("It may have acted twice.")],
  ["no limit was exceeded", Array(4).fill(run("limited", "completed", inOrder))],
])("the check '%s' fails alone on a ledger that breaks it", (check, accounts, faults?, alerts?) => {
  expect(broken(accounts, faults, alerts)).toMatch(new RegExp(`^[^;]*${check}$`));
});

test("an undo that the run would not have had without faults is needless", () => {
  expect(broken([run("limited", "failed", [inOrder[0], undo("charge", 20)])], [KILL])).toContain("needless");
});

test("an effect that stands is excused by an alert that names it", () => {
  expect(broken([stubborn], [], alert("step 'stubborn' stands"))).toBe("");
});

test("a key may come again after not_happened, if its first attempt was sent or its worker paused", () => {
  expect(broken(courier([again, late], asked("not_happened")), [KILL])).toBe("");
  expect(broken(courier([again, sentLate], asked("not_happened")), [{ ...KILL, to: 6000 }])).toBe("");
});
