import { expect, test } from "vitest";
import { code, setUp } from "./code/support.js";
import { createServedWorld, refusal } from "./server/support.js";
import { kitOf } from "./support/kit.js";
import { gated, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const nightly = {
  id: "nightly-c7",
  workflow: "w",
  input: { customer: "c7" },
  cron: "30 2 * * *",
  timezone: "Europe/Berlin",
};

/** Each run of `w` takes `input.takes`. */
async function withKit() {
  const workflow = code("w", ({ takes = "0s" }, flow) => flow.sleep(takes));
  const { kit } = await kitOf({ handlers: [workflow, code("stuck", (_, flow) => flow.receive("never"))] });
  const started = async () =>
    (await kit.runs.list({ workflow: "w" })).map(({ created_at }) => created_at.slice(8, 16)).reverse();
  return { kit, schedules: kit.schedules, started };
}

test("a schedule fires at its times with its input and tags, and setting it again changes nothing", async () => {
  const { kit, schedules, started } = await withKit();
  const set = () => schedules.set({ ...nightly, tags: { customer: "c7" }, as: "shop" });
  expect(await set()).toMatchObject({
    ...nightly,
    overlap: "skip",
    next_at: "2030-01-01T01:30:00.000Z",
    last_at: null,
  });
  await kit.clock.advance("2d");
  const before = await schedules.list();
  expect([await set()]).toEqual(before);
  expect(await started()).toEqual(["01T01:30", "02T01:30"]);
  expect(await kit.runs.show(before[0].last_run_id)).toMatchObject({
    id: "schedule:nightly-c7:2030-01-02T01:30:00.000Z",
    input: nightly.input,
    tags: { customer: "c7" },
    requested_by: "shop",
  });

  await schedules.set({ id: nightly.id, workflow: "w", every: "12h" });
  await kit.clock.advance("1d");
  expect(await schedules.delete(nightly.id)).toEqual({ id: nightly.id, deleted: true });
  await kit.clock.advance("1d");
  expect((await started()).slice(2)).toEqual(["03T12:00", "04T00:00"]);
  expect([await schedules.list(), (await schedules.delete(nightly.id)).deleted]).toEqual([[], false]);
});

test.each([
  ["skip", ["01T01:00", "01T04:00"]],
  ["buffer_one", ["01T01:00", "01T03:30"]],
  ["allow_all", ["01T01:00", "01T02:00", "01T03:00", "01T04:00", "01T05:00"]],
])("with overlap %s, runs of two and a half hours start at %s", async (overlap, times) => {
  const { kit, schedules, started } = await withKit();
  await schedules.set({ id: "s", workflow: "w", input: { takes: "150m" }, every: "1h", overlap });
  await kit.clock.advance("5h");
  expect(await started()).toEqual(times);
});

test("a paused schedule stays so, makes up for nothing, and can still be triggered", async () => {
  const { kit, schedules, started } = await withKit();
  const set = (takes) => schedules.set({ id: "s", workflow: "w", input: { takes }, every: "1h" });
  await set("1m");
  await schedules.pause("s");
  expect(await set("2m")).toMatchObject({ paused: true, next_at: null });
  await kit.clock.advance("150m");
  const run = await schedules.trigger("s", { as: "dana" });
  await expect(schedules.trigger("s")).rejects.toThrow(`${run.run_id} is in progress`);
  expect(await run.result()).toMatchObject({ input: { takes: "2m" }, requested_by: "dana" });
  await schedules.resume("s");
  await kit.clock.advance("1h");
  expect(await started()).toEqual(["01T02:30", "01T03:00"]);
  await expect((await kit.invoke("stuck")).result()).rejects.toThrow("would wait for ever");
});

test.each([
  [{ workflow: "x" }, "the catalog has no workflow 'x'"],
  [{ cron: "30 2 * *" }, "it has 4 fields instead of 5"],
  [{ timezone: "Berlin" }, "is not an IANA time zone"],
  [{ every: "1h" }, "give either cron"],
  [{ overlap: "never" }, "overlap"],
  [{ timzone: "UTC" }, "did you mean 'timezone'?"],
  [{ id: "trigger-0123456789abcdef" }, "is the id of a trigger"],
])("a schedule with %o is refused", async (changes, message) => {
  const { schedules } = await withKit();
  await expect(schedules.set({ ...nightly, ...changes })).rejects.toThrow(message);
  expect(await schedules.list()).toEqual([]);
});

test("each time starts one run on three workers, even after the scheduler has been removed by hand", async () => {
  const workflow = code("w", () => ({}));
  const { world, capabilities } = await setUp("real workers", workflow);
  await Promise.all([1, 2].map(() => world.worker({ handlers: [...capabilities, workflow] })));
  const { schedules, runs } = world.client;
  await Promise.all(
    [1, 2, 3].map(() =>
      world.anotherClient().schedules.set({ id: "s", workflow: "w", every: "200ms", overlap: "allow_all" }),
    ),
  );
  await until(async () => (await runs.count()) >= 3);

  const queue = world.queue("triggers");
  const [{ key }] = await queue.getJobSchedulers();
  await queue.removeJobScheduler(key);
  const count = await runs.count();
  await until(async () => (await runs.count()) >= count + 4);
  await schedules.delete("s");
  const ids = (await runs.list()).map(({ id }) => id);
  expect(new Set(ids).size).toBe(ids.length);
  await until(async () => (await queue.getJobSchedulers()).length === 0);
  expect(await world.keys("schedule*")).toEqual([]);
});

test("the command line has every verb, and lists the catalog's triggers too", async () => {
  const triggers = [{ kind: "schedule", schedule: { cron: "0 0 29 2 *" } }, { kind: "manual" }];
  const world = await createWorld({ workflows: { w: { inputs: { customer: {} }, triggers, steps: [step("look")] } } });
  await world.worker();
  const cli = (...args) => world.cli("schedules", ...args);
  expect((await cli("set", "s", "w", "--every", "400d", "--input", '{"customer": "c7"}')).stdout).toMatch(
    /Input +.*c7/,
  );
  expect((await cli("trigger", "s", "--wait")).code).toBe(0);
  expect((await cli("pause", "s", "--json")).json).toMatchObject({ paused: true, last_at: expect.any(String) });
  expect((await cli("list")).stdout).toMatch(/\ns +w +every .* paused .*run_\w+\ntrigger-\w+ +w +0 0 29 2 \* \(UTC\)/);
  expect((await cli("delete", "s")).stdout).toBe("Deleted s.\n");
  expect(await cli("resume", "s")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('there is no schedule "s"'),
  });
});

test("over HTTP, a principal has schedules of its own, for the workflows that it may start", async () => {
  const workflows = { w: [step("look")], pay: [step("pay")], refund: [gated("invoke", { workflow_id: "pay" })] };
  const { world, as } = await createServedWorld({ workflows });
  await world.worker();
  const [shop, other, dana] = [
    await as("shop", ["enqueue"]),
    await as("other", ["enqueue"]),
    await as("dana", ["operate"]),
  ];
  const body = { id: "s", workflow: "w", every: "400d" };
  expect((await shop.post("/v1/schedules", body)).body).toMatchObject({ id: "shop/s", requested_by: "shop" });
  expect(await shop.post("/v1/schedules", { ...body, workflow: "pay" })).toMatchObject(refusal(403, "forbidden"));
  expect(await dana.post("/v1/schedules", body)).toMatchObject(refusal(403, "forbidden"));
  expect(await other.post("/v1/schedules/shop%2Fs/pause")).toMatchObject(refusal(404, "not_found"));
  expect((await other.get("/v1/schedules?id_prefix=shop/")).body.items).toEqual([]);
  expect((await dana.post("/v1/schedules/shop%2Fs/pause")).body.paused).toBe(true);
  expect((await shop.post("/v1/schedules/s/resume")).body.paused).toBe(false);
  const { run_id } = (await shop.post("/v1/schedules/s/trigger")).body;
  expect((await shop.get("/v1/schedules")).body).toMatchObject({ items: [{ last_run_id: run_id }], next: null });
  expect((await shop.post("/v1/schedules/s/delete")).body).toEqual({ id: "shop/s", deleted: true });
});
