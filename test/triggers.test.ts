import { expect, onTestFinished, test, vi } from "vitest";
import { gated, step } from "./support/steps.js";
import { passes, until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const scheduled = (schedule, steps = [step("work")]) => ({
  workflows: { w: { triggers: [{ kind: "schedule", schedule }], steps } },
});
const ticksOf = async (world) =>
  (await world.client.runs.list()).map(({ id }) => Date.parse(id.slice(id.indexOf(":") + 1))).sort();
const nextTick = async (world) => (await world.queue("triggers").getJobSchedulers())[0]?.next;

test("four workers that restart together start one run per tick, and ticks missed while all were down become one", async () => {
  const world = await createWorld(scheduled({ every: "500ms", overlap: "allow_all" }));
  const startAll = () => Promise.all([1, 2, 3, 4].map(() => world.worker({ grace: "5s" })));
  const stopAll = (workers) => Promise.all(workers.map((worker) => worker.close()));
  for (let round = 1; round <= 3; round++) {
    const workers = await startAll();
    await world.outside.arrival("work", round * 2);
    await stopAll(workers);
  }
  const overdue = await nextTick(world);
  await passes(overdue + 1500);
  const restartedAt = Date.now();
  await startAll();
  await until(async () => (await ticksOf(world)).at(-1) > restartedAt);

  const ticks = await ticksOf(world);
  expect(new Set(ticks).size).toBe(ticks.length);
  expect(ticks.filter((tick) => tick % 500 !== 0)).toEqual([]);
  expect(ticks.filter((tick) => tick >= overdue && tick < restartedAt)).toEqual([overdue]);
});

test.each([
  ["30 2 * * *", "2027-03-13T12:00:00Z", "2027-03-14T07:30:00.000Z"],
  ["30 1 * * *", "2027-11-06T12:00:00Z", "2027-11-07T05:30:00.000Z"],
  ["30 1 * * *", "2027-11-07T06:10:00Z", "2027-11-08T06:30:00.000Z"],
])("BullMQ's scheduler for %s in New York, set up at %s, next fires at %s", async (cron, now, expected) => {
  const world = await createWorld(scheduled({ cron, timezone: "America/New_York" }));
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(now) });
  onTestFinished(() => vi.useRealTimers());
  await world.worker();
  expect(new Date(await nextTick(world)).toISOString()).toBe(expected);
});

test.each([
  ["skip", 0],
  ["buffer_one", 1],
])("with overlap %s, %d of the ticks during a run are made up for", async (overlap, madeUp) => {
  const world = await createWorld(scheduled({ every: "300ms", overlap }, [gated("work")]));
  await world.worker();
  await world.approval();
  const [first] = await ticksOf(world);
  await until(async () => (await nextTick(world)) > first + 1500);
  expect(await ticksOf(world)).toEqual([first]);

  const endedAt = Date.now();
  await until(async () => {
    for (const { approval_id } of await world.client.approvals.list())
      await world.client.approvals.approve(approval_id);
    return (await ticksOf(world)).at(-1) > endedAt;
  });
  expect((await ticksOf(world)).filter((tick) => tick > first && tick <= first + 900)).toHaveLength(madeUp);
});

test("removing a trigger from the catalog stops it, and a restarting old worker does not bring it back", async () => {
  const world = await createWorld(scheduled({ every: "200ms" }));
  await world.worker();
  await world.outside.arrival("work");

  world.define({ workflows: { w: [step("work")] } });
  await world.worker();
  world.define(scheduled({ every: "200ms" }));
  await world.worker();
  await until(async () => (await world.keys("q:triggers:repeat:*")).length === 0);
  expect(await world.queue("triggers").getJobSchedulers()).toEqual([]);
});

test("an event of the right type and source starts one run, with the trigger's attendance", async () => {
  const trigger = {
    kind: "event",
    attendance: "unattended",
    event: { event_type: "alarm", source_kind: "sensor", delivers_to: "event" },
  };
  const inputs = { event: { ref: "schemas/event_schema.yaml#/event" } };
  const steps = [step("work", { input: { room: "${event.canonical.room}" } }), gated("spray")];
  const world = await createWorld({ workflows: { w: { triggers: [trigger], inputs, steps } } });
  world.write("catalog/schemas/event_schema.yaml", "event: { type: object }");
  await world.worker();
  expect((await world.client.workflows())[0].triggers).toMatchObject([trigger]);

  await world.client.events.send("alarm", { room: "hall" });
  for (const id of ["a", "a", "b"]) await world.client.events.send("alarm", { room: id }, { id, sourceKind: "sensor" });
  await until(async () => (await world.client.runs.list({ status: "failed" })).length === 2);
  expect(await world.client.runs.list()).toMatchObject([
    { error: { reason: "unattended" } },
    { error: { reason: "unattended" } },
  ]);
  expect(world.outside.requests.map(({ input }) => input.room).sort()).toEqual(["a", "b"]);
});
