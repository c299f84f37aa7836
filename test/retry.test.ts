import { expect, test } from "vitest";
import { PACKED, unpack } from "../src/store/record/packing.js";
import { gated, invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

async function failedAt(name, project, options = {}) {
  const world = await createWorld(project);
  world.outside.fail(name);
  await world.worker();
  let run = await world.run("w", {}, options);
  while (run.parked) run = await world.approve().then(() => world.settled(run));
  const before = world.outside.log.length;
  return { world, run, since: () => world.outside.log.slice(before) };
}

test("a retry starts at the failed step, inside a nested run too, and repeats nothing that stands", async () => {
  const { world, run, since } = await failedAt("book", {
    workflows: {
      w: [step("find"), invoke("inner"), step("tell")],
      inner: [gated("pay"), step("book", { input: { paid: "${pay.ref}" } })],
    },
    capabilities: { pay: UNDOABLE },
  });
  world.outside.on("book", {});
  const { code, json } = await world.cli("runs", "retry", run.run_id, "--wait", "--json");

  expect([code, since()]).toEqual([0, ["book", "tell"]]);
  expect(json).toMatchObject({
    retry_of: run.run_id,
    steps_executed: ["find", "inner", "tell"],
    effects: [{ step: "pay", status: "stands" }],
  });
  expect(await world.client.runs.retry(run.run_id)).toMatchObject({ run_id: json.run_id, created: false });
  await expect(world.client.runs.rollback(run.run_id)).rejects.toThrow(`${json.run_id} has taken over`);
  expect(await world.client.runs.show(run.run_id)).toMatchObject({
    retried_by: json.run_id,
    rollback_status: run.rollback_status,
  });
  await expect(world.client.runs.retry(json.run_id)).rejects.toThrow("it is completed");
});

test.each([
  ["from the record, whatever has become of the trace", false],
  ["alike for a run whose steps a worker of an earlier format has run", true],
])("a retry is planned %s", async (_, isEarlier) => {
  const { world, run, since } = await failedAt("book", {
    workflows: {
      w: [step("find"), invoke("inner"), step("tell")],
      inner: [step("book", { store_as: "early", "x-on-error": "continue" }), gated("pay"), step("look"), step("book")],
    },
    capabilities: { pay: UNDOABLE },
  });
  const {
    redis,
    client: { store },
  } = world;
  const [key, traceKey] = [store.keys.run(run.run_id), store.keys.trace(run.run_id)];
  const { [PACKED]: packed, ...apart } = await redis.hgetall(key);
  const { cells, trace } = packed ? unpack(store.codec, packed) : { cells: [], trace: [] };
  const fields = new Map([...cells, ...Object.entries(apart)]);
  if (isEarlier) {
    const head = JSON.parse(fields.get("head"));
    delete head.engine.recordedRegions;
    fields.set("head", JSON.stringify(head));
    for (const name of fields.keys()) if (/^(nested|failed):/.test(name)) fields.delete(name);
    for (const entry of trace.toReversed()) await redis.lpush(traceKey, entry);
  } else await redis.del(traceKey);
  await redis.multi().del(key).hset(key, fields).exec();

  world.outside.on("book", {});
  const again = await world.client.runs.retry(run.run_id);
  expect([(await again.result()).status, since()]).toEqual(["completed", ["book", "tell"]]);
  expect(await world.client.runs.steps((await again.result()).run_id)).toContainEqual(
    expect.objectContaining({ step: "early", reused: true }),
  );
});

test("what was undone is redone, with what came after it, and under a new approval", async () => {
  const { world, run, since } = await failedAt(
    "check",
    {
      workflows: {
        w: [step("find"), gated("pay", { "x-forbid-self": true }), step("look"), step("mail"), step("check")],
      },
      capabilities: { pay: UNDOABLE, mail: { mutation: true } },
    },
    { onFail: "rollback", as: "ann" },
  );
  world.outside.on("check", {});
  const again = await world.client.runs.retry(run.run_id, { as: "bob" });
  expect(await again.settled()).toMatchObject({ parked: true, approvals: [{ status: "pending", votes: [] }] });
  for (const requester of ["ann", "bob"])
    await expect(world.approve("pay", requester)).rejects.toMatchObject({ code: "forbidden" });

  await world.approve();
  expect((await again.result()).status).toBe("completed");
  expect(since()).toEqual(["pay", "look", "check"]);
});

test("the new run answers for the effects that it reused", async () => {
  const { world, run, since } = await failedAt("check", {
    workflows: { w: [step("pay"), step("check")] },
    capabilities: { pay: UNDOABLE },
  });
  const again = await (await world.client.runs.retry(run.run_id)).result();
  await world.client.runs.rollback(again.run_id);
  expect(since()).toEqual(["check", "undo pay"]);
  expect(world.outside.all("undo pay")[0].key).toBe(world.outside.all("pay")[0].key);
});

test("a step that failed and may have acted is not run again until a person has resolved it", async () => {
  const { world, run, since } = await failedAt("mail", {
    workflows: { w: [step("mail")] },
    capabilities: { mail: { mutation: true } },
  });
  await expect(world.client.runs.retry(run.run_id)).rejects.toThrow("might act twice");
  await world.client.rollbacks.resolve(run.effects[0].rollback_id, { note: "It never went out." });
  world.outside.on("mail", {});
  expect((await (await world.client.runs.retry(run.run_id)).result()).status).toBe("completed");
  expect(since()).toEqual(["mail"]);
});

test("a run that outlives its retry cannot be retried again, and takes the retry's id with it", async () => {
  const world = await createWorld({
    workflows: { w: [step("pay"), step("check"), step("ship")] },
    capabilities: { pay: UNDOABLE, ship: UNDOABLE },
  });
  world.outside.fail("check");
  await world.worker();
  const { run_id } = await world.run("w");
  world.outside.on("check", {});
  const retry = await world.client.runs.retry(run_id);
  const expire = (id, left) =>
    until(async () => {
      await world.redis.zadd(`${world.prefix}:expiring`, "XX", 0, id);
      return (await world.client.runs.list()).length === left;
    });
  await expire(retry.run_id, 1);

  expect(await world.client.runs.retry(run_id)).toMatchObject({ run_id: retry.run_id, created: false });
  expect(await world.client.runs.list()).toHaveLength(1);
  expect(world.outside.all("ship")).toHaveLength(1);
  const { stdout } = await world.cli("runs", "show", run_id);
  expect([stdout.includes(`runs show ${retry.run_id}`), /runs (retry|rollback)/.test(stdout)]).toEqual([true, false]);

  await expire(run_id, 0);
  expect(await world.keys("*retry*")).toEqual([]);
});
