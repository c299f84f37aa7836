// The digital twin example, on the repository's own catalog and handlers.
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test, vi } from "vitest";
import { audited } from "./support/audit.js";
import handlers from "../workers/handlers.js";
import { pathOf, readTwin, writeTwin } from "../workers/twin/twin-file.js";
import { worldIdOf } from "../workers/twin/world.js";
import { createWorld } from "./support/world.js";

const catalog = fileURLToPath(new URL("../catalog", import.meta.url));
const domain = "warehouse robots";
const worldId = worldIdOf(domain);

const stores = (names) => names.split(/\s+/).map((name) => `${name}_out`);
const MODEL_STEPS = stores(`retrieve observe detect classify integrate state transition
  attribute measure audit ground simulate explain`);
const UP_TO_CHECKPOINT = stores(`receive search transform integrate detect_entity classify state compare_state
  transition detect_anomaly measure_risk predict plan constrain checkpoint`);

/** Yesterday's state: every robot has left the charger since. */
const STALE_STATE = {
  entities: ["r-04", "r-09", "r-17", "r-23"].map((id) => ({
    id,
    zone: "charger",
    battery: 100,
    at: "2026-03-01T22:00:00Z",
  })),
};

async function createWarehouse() {
  const world = await createWorld();
  vi.stubEnv("EXAMPLE_DATA", world.dir);
  await Promise.all([world.worker({ catalog, handlers }), world.worker({ catalog, handlers })]);
  return world;
}

/** Starts a bootstrap, which parks before it changes the twin. */
function bootstrap(world, constraints = {}) {
  return world.run("digital_twin_bootstrap", { user_input: { domain, constraints } });
}

/** Approves the step that the run is parked at, and waits until it has parked again or ended. */
async function approve(world, run, step) {
  const item = (await world.client.approvals.list()).find(({ run_id }) => run_id === run.run_id);
  expect(item.step).toBe(step);
  await world.client.approvals.approve(item.approval_id, { as: "dana" });
  return world.settled(run);
}

async function approveBoth(world, run) {
  await approve(world, run, "mutate_out");
  return approve(world, run, "execute_out");
}

const auditsOf = ({ client }) => audited(client, "step.audit");

test("world_model_build runs its thirteen steps in order, and models the fleet from its check-ins", async () => {
  const world = await createWarehouse();
  const user_input = { domain: "user authentication", constraints: { scope: "backend services" } };

  const { status, steps_executed, result } = await world.run("world_model_build", { user_input });
  expect(status).toBe("completed");
  expect(steps_executed).toEqual(MODEL_STEPS);
  expect(result.state_out.state.world_id).toMatch(/^user-authentication-/);
  expect(result.state_out.state.entities).toContainEqual(
    expect.objectContaining({ id: "r-12", battery: 18, condition: "charging" }),
  );
  expect(result.explain_out.explanation).toBe(
    "5 robots in 4 zones, all backed by an event. Low on battery by hour 1: r-23.",
  );
});

test("a plan that breaks the policy skips mutate, which then reads null", async () => {
  const world = await createWarehouse();

  const run = await world.run("digital_twin_bootstrap", { user_input: { domain }, world_state_out: STALE_STATE });
  expect(run.steps_executed).toEqual(["sync_existing_out"]);
  const { result, steps_executed } = run.result.sync_existing_out;
  expect(steps_executed).toEqual([...UP_TO_CHECKPOINT, "audit_out", "explain_out"]);
  expect(Object.keys(result).sort()).toEqual(steps_executed.toSorted());
  expect(result.receive_out.data).toContainEqual(expect.objectContaining({ type: "battery_low", robot: "r-17" }));
  expect(result.constrain_out).toEqual({ compliant: false, violations: ["change_policy"], evidence_anchors: [] });
  expect(await auditsOf(world)).toMatchObject([{ event: { change: null, verified: null, restored: null } }]);
  expect(existsSync(pathOf(worldId))).toBe(false);
});

test("a check that times out restores the twin, records no audit, and surfaces as R402", async () => {
  const world = await createWarehouse();
  writeTwin(worldId, { changes: ["yesterday"], ...STALE_STATE });
  const before = readFileSync(pathOf(worldId), "utf8");

  const parked = await bootstrap(world, { soak_seconds: 60 });
  await approve(world, parked, "mutate_out");
  expect(readFileSync(pathOf(worldId), "utf8")).not.toBe(before);
  const run = await approve(world, parked, "execute_out");

  expect(run.error).toMatchObject({
    code: "R402",
    message: "invoked workflow 'digital_twin_sync_loop' failed with R401: it did not finish before its timeout",
    step: "sync_out",
    cause: { code: "R401", step: "execute_out" },
  });
  expect(readFileSync(pathOf(worldId), "utf8")).toBe(before);
  expect(run.rollback_status).toBe("completed");
  expect((await auditsOf(world)).map(({ path }) => path.at(-1))).toEqual(["world_model_build"]);
});

test("with no world state given, the bootstrap builds one and syncs, and sync_existing_out is absent", async () => {
  const world = await createWarehouse();

  const parked = await world.run("digital_twin_bootstrap", { user_input: { domain: "payment processing" } });
  expect(readTwin(worldIdOf("payment processing"))).toBeNull();
  const { steps_executed, result } = await approveBoth(world, parked);

  expect(steps_executed).toEqual(["world_model_out", "sync_out"]);
  expect(result).not.toHaveProperty("sync_existing_out");
  expect(result.world_model_out.steps_executed).toEqual(MODEL_STEPS);
  expect(result.sync_out.steps_executed).toEqual([
    ...UP_TO_CHECKPOINT,
    ...stores("mutate execute verify audit explain"),
  ]);
  expect(result.sync_out.result.verify_out.passed).toBe(true);
  expect(result.sync_out.result.explain_out.explanation).toBe(
    "Drift: r-09 is in loading-bay, not aisle-b; r-17 has 14% battery, not 62%. The correction passed its checks.",
  );

  const again = await world.run("digital_twin_sync_loop", { user_input: { domain: "payment processing" } });
  expect(again.result.detect_anomaly_out.detected).toBe(false);
});

test("a change that fails its check is taken back by the rollback step", async () => {
  const world = await createWarehouse();
  const parked = await bootstrap(world);
  await approve(world, parked, "mutate_out");
  writeTwin(worldId, { ...readTwin(worldId), ...STALE_STATE });

  const { result } = (await approve(world, parked, "execute_out")).result.sync_out;
  expect([result.verify_out.passed, result.rollback_out.restored]).toEqual([false, true]);
  expect(readTwin(worldId)).toBeNull();
});

test("rejecting the check takes the change back too", async () => {
  const world = await createWarehouse();
  const parked = await approve(world, await bootstrap(world), "mutate_out");
  await world.reject("execute_out");

  expect((await world.result(parked)).error.cause.code).toBe("F502");
  expect(readTwin(worldId)).toBeNull();
});

test("a run whose checkpoint another run has overtaken fails, and leaves that run's change alone", async () => {
  const world = await createWarehouse();
  const [slow, quick] = await Promise.all([bootstrap(world), bootstrap(world)]);
  await approveBoth(world, quick);
  const synced = readTwin(worldId);

  expect((await approve(world, slow, "mutate_out")).error.message).toContain("another run changed the twin");
  expect(readTwin(worldId)).toEqual(synced);
});

test("a restore that would wipe out a later run's change is left to a person", async () => {
  const world = await createWarehouse();
  const first = await bootstrap(world);
  await approve(world, first, "mutate_out");
  await approveBoth(world, await bootstrap(world));
  const damaged = { ...readTwin(worldId), ...STALE_STATE };
  writeTwin(worldId, damaged);

  expect((await approve(world, first, "execute_out")).status).toBe("failed");
  expect(readTwin(worldId)).toEqual(damaged);
  expect(await world.client.inbox.list()).toContainEqual(expect.objectContaining({ severity: "critical" }));
});

test("a plan may not reach outside the zones that it was given", async () => {
  const { result } = await bootstrap(await createWarehouse(), { zones: ["aisle-a"] });
  expect(result.sync_out.result.constrain_out.violations).toEqual(["least_privilege"]);
});

test("any domain names a twin of its own, inside the data folder", () => {
  const ids = ["", "*", "../up", "倉庫", "Robots", "robots", "x".repeat(1000)].map(worldIdOf);
  expect(new Set(ids).size).toBe(ids.length);
  for (const id of ids) expect(id).toMatch(/^[a-z0-9-]{1,49}$/);
});
