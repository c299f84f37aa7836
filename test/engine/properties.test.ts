import fc from "fast-check";
import { expect, test } from "vitest";
import { attendances, catalogs, Chooser, draws, search } from "./generate.js";
import { start } from "./harness.js";

const MAX_MOVES = 2000;
const INTERESTING = [
  ...["completed", "escalated", "R401", "R402", "R403", "R404", "R408", "F502", "F503"],
  ...["loop", "retry", "rolled_back", "recheck", "run_ended", "invoke_resumed", "step_abandoned"],
  ...["three at once", "three deep"],
];

const games = fc.record({
  catalog: catalogs,
  attendance: attendances,
  maxParallel: fc.constantFrom(null, null, 1, 2),
  draws,
});

function responseTo({ kind, id, digest }, choose) {
  if (kind === "RequestApproval") {
    const valid = { kind: "Decision", decision_id: `d${id}`, decision: "approved", approvers: ["dana"], digest };
    const flaws = [{ decision: "rejected" }, { decision: "unavailable" }, { digest: "0" }, { approvers: [] }];
    return choose.weigh({ valid: 3, flawed: 1 }) === "valid" ? valid : { ...valid, ...choose.among(flaws) };
  }
  if (choose.weigh({ succeed: 5, fail: 1 }) === "fail") return { kind: "Error", code: "R402" };
  const value = choose.among([0, 0, 1]);
  const required = { evidence_anchors: [], checkpoint_id: `c${id}`, restored: true, accepted: true, task_id: "task" };
  return {
    InvokeCapability: { kind: "Output", value: { value, ...required } },
    CreateCheckpoint: { kind: "Checkpoint", checkpoint_id: `c${id}` },
    Rollback: { kind: "RolledBack" },
    RecheckSource: { kind: "Current", value },
    AwaitEvent: { kind: "Event", event: { event_type: "done", task_id: "task" } },
  }[kind];
}

/** Plays a run to its end, and calls `watch` before each move and after the last. */
function play({ catalog, draws, ...options }, watch) {
  const run = start(catalog, options);
  const choose = new Chooser(draws);
  for (let moves = 0; moves < MAX_MOVES; moves++) {
    const { end } = run;
    if (end && end.outcome !== "deferred") {
      watch(run, {});
      return run;
    }
    const action = end ?? choose.among(run.pending());
    const move = choose.weigh({ answer: 90, wait: 9, cancel: 1 });
    const waits = action.kind === "Sleep" || (move === "wait" && run.wakeAt() !== null);
    const response = end || waits || move === "cancel" ? null : responseTo(action, choose);
    watch(run, { action, response });
    if (response) run.submit(action.id, response);
    else if (move === "cancel") run.cancel("Enough.");
    else if (end) run.resume(choose.among(["attended", "auto", "unattended"]));
    else run.tick(run.wakeAt());
  }
  throw new Error(`the run has not ended after ${MAX_MOVES} moves`);
}

/** Each step has an output or was last skipped, and only a loop lets an effect complete twice. */
function expectEveryStepDone({ trace, end }, { steps }) {
  const own = trace.filter(({ frame }) => frame === 0);
  const looped = own.some(({ kind }) => kind === "loop");
  for (const { store_as, mutation } of steps.filter(({ handler }) => !handler)) {
    const events = own
      .filter(({ step, kind }) => step === store_as && kind.startsWith("step_"))
      .map(({ kind }) => kind);
    expect(events.at(-1), store_as).toBe(store_as in end.outputs ? "step_completed" : "step_skipped");
    const restarted = looped || events.includes("step_abandoned");
    if (mutation && !restarted) expect(events.filter((kind) => kind === "step_completed").length).toBeLessThan(2);
  }
}

test("every run ends, and one that completes leaves nothing queued or half done", () => {
  const reached = new Set();
  const ends = fc.property(games, (game) => {
    const run = play(game, (run) => {
      const { state } = run.machine();
      expect(run.pending().length === 0).toBe(state.ending !== null);
      if (game.maxParallel === 1) expect(run.pending().length).toBeLessThan(2);
      if (run.pending().length > 2) reached.add("three at once");
      if (state.frames.some(({ path }) => path.length === 3)) reached.add("three deep");
    });
    const { outcome, code } = run.end;
    for (const kind of [outcome ?? code, ...run.trace.map(({ kind }) => kind)]) reached.add(kind);
    expect(run.statuses).not.toContain("approved");
    if (outcome !== "completed") return;
    expect(run.deferred).toEqual([]);
    expect(run.statuses).not.toContain("planned");
    if (!run.end.ended) expectEveryStepDone(run, game.catalog.main);
  });
  fc.assert(ends, search(250));
  expect(
    INTERESTING.filter((state) => !reached.has(state)),
    "states that no run reached",
  ).toEqual([]);
}, 0);

test("a gated step acts only on the inputs of a valid approval, given in the same pass and still current", () => {
  let acted = 0;
  const approvedFirst = fc.property(games, (game) => {
    const approved = new Map();
    play(game, (run, { action, response }) => {
      const machine = run.machine();
      for (const { step, pass } of machine.active()) {
        if (pass.pending?.kind === "RequestApproval") approved.delete(pass.trail);
        if (!step.approval || pass.attempt === 0) continue;
        acted++;
        expect(approved.has(pass.trail)).toBe(true);
        const call = run.pending().find(({ id, inputs }) => inputs && id === pass.pending?.id);
        if (call) expect(call.inputs).toEqual(approved.get(pass.trail));
      }
      const valid = response?.decision === "approved" && response.digest === action.digest && response.approvers[0];
      if (valid) approved.set(machine.awaiting(action.id).pass.trail, action.shown[0]);
    });
  });
  fc.assert(approvedFirst, search(120));
  expect(acted).toBeGreaterThan(100);
}, 0);

test("a run behaves the same when its state goes through JSON before every move", () => {
  const history = (game, between) => {
    const offered = [];
    const run = play(game, (run) => {
      offered.push(structuredClone(run.end ?? run.pending()));
      between(run);
    });
    return [offered, run.trace];
  };
  const same = fc.property(games, (game) => {
    expect(history(game, (run) => run.restore())).toEqual(history(game, () => {}));
  });
  fc.assert(same, search(80));
}, 0);
