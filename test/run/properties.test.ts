import fc from "fast-check";
import { expect, test } from "vitest";
import { attendances, catalogs, draws, search } from "../engine/generate.js";
import { Simulation } from "./simulation.js";

const games = fc.record({
  catalog: catalogs,
  attendance: attendances,
  maxParallel: fc.constantFrom(null, null, null, 1),
  rollbackOnFail: fc.boolean(),
  snapshots: fc.boolean(),
  timeoutMs: fc.constantFrom(null, null, null, 100_000),
  draws,
});

const INTERESTING = [
  ...["completed", "failed", "escalated", "cancelled"],
  ...["undo completed", "undo unavailable", "undo resolved", "undo restored", "three undos", "retry"],
  ...["approved", "rejected", "expired", "withdrawn", "superseded"].map((status) => `approval ${status}`),
  ...["gated step assigned", "redelivered", "late_success", "left standing"],
  ...["run_resumed", "rolled_back", "step_abandoned"],
];

test("whatever workers and people do, a run ends, acts once and only as approved, and leaves nothing in silence", () => {
  const reached = new Set();
  const keepsItsPromises = fc.property(games, (game) => {
    const simulation = new Simulation(game);
    const { world } = simulation;
    simulation.misbehave();

    simulation.work();
    if (world.run.endedAt === null) expect(world.run.parked && simulation.questions().length > 0).toBe(true);
    else expect(simulation.untold()).toEqual([]);

    simulation.attend();
    expect(world.run).toMatchObject({ endedAt: expect.any(Number), tasks: [], approvals: [], undoing: { queue: [] } });
    expect(simulation.untold()).toEqual([]);
    for (const { state, status, error } of world.calls) {
      expect({ state, status }).toEqual({ state: "done", status: error ? "failed" : "success" });
    }

    const undos = world.effects.map(({ rollback }) => `undo ${rollback?.status}`);
    const approvals = world.approvals.map(({ status }) => `approval ${status}`);
    const events = world.trace.map(({ kind }) => kind);
    for (const kind of [world.run.status, ...undos, ...approvals, ...events, ...simulation.seen]) reached.add(kind);
  });
  fc.assert(keepsItsPromises, search(250));

  expect(
    INTERESTING.filter((state) => !reached.has(state)),
    "states that no run reached",
  ).toEqual([]);
}, 0);
