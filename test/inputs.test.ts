// Values are checked where they enter.
import { expect, test } from "vitest";
import { invoke, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const inputs = { seats: { type: "integer", required: true }, price: { type: "number", multipleOf: 0.01 } };
const book = { inputs, steps: [step("work", { input: { seats: "${seats}" } })] };

test("a value of the wrong type is refused where it enters, unless the workflow opts out", async () => {
  const world = await createWorld({ workflows: { book, loose: { ...book, "x-check-inputs": false } } });
  await world.worker();
  for (const seats of ["twelve", 1.5, null]) {
    await expect(world.client.invoke("book", { seats })).rejects.toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("input/seats must be integer"),
    });
  }
  await expect(world.client.invoke("book", { seats: 1, price: 0.005 })).rejects.toThrow("input/price must be multiple");
  expect(await world.cli("run", "book", "--input", '{"seats": "12"}')).toMatchObject({ code: 2 });
  expect(await world.client.runs.list()).toEqual([]);

  for (const price of [19.99, null]) expect((await world.run("book", { seats: 12, price })).status).toBe("completed");
  expect((await world.run("loose", { seats: "twelve" })).status).toBe("completed");
});

test("a nested run and an item are checked only if their workflow says so", async () => {
  const calling = (name) => ({
    [`one_${name}`]: [invoke(name, { input: { seats: "twelve" } })],
    [`each_${name}`]: [invoke(name, { "x-for-each": { items: ["twelve"], as: "seats" } })],
  });
  const strict = { ...book, "x-check-inputs": true };
  const world = await createWorld({ workflows: { book, strict, ...calling("book"), ...calling("strict") } });
  await world.worker();
  const runs = await Promise.all(["one_book", "each_book", "one_strict", "each_strict"].map((name) => world.run(name)));
  expect(runs.map(({ status }) => status)).toEqual(["completed", "completed", "failed", "failed"]);
});

test("what came in before there was a catalog, or by an event, is checked when its run starts", async () => {
  const triggers = [{ kind: "event", event: { event_type: "alarm", delivers_to: "event" } }];
  const alarmed = { triggers, inputs: { event: { ref: "schemas/event_schema.yaml#/event" } }, steps: [step("work")] };
  const world = await createWorld({ workflows: { book, alarmed } });
  world.write("catalog/schemas/event_schema.yaml", "event: { properties: { room: { type: string } } }");
  await world.client.invoke("book", { seats: "twelve" });
  await world.worker();
  await world.client.events.send("alarm", { room: 7 });
  const ended = async () => (await world.client.runs.list()).filter(({ status }) => /failed|completed/.test(status));
  await until(async () => (await ended()).length === 2);
  const refused = { error: { reason: "refused", message: expect.stringContaining("must be") } };
  expect(await ended()).toMatchObject([refused, refused]);
  expect(world.outside.requests).toEqual([]);
});

test("a workflow that acts takes no slot under a key with an absent value in its text", async () => {
  const limited = (name) => ({
    inputs: ["customer"],
    "x-concurrency": [{ limit: 1, key: "customer-${customer}" }],
    steps: [step(name)],
  });
  const world = await createWorld({
    workflows: { pay: limited("pay"), look: limited("look") },
    capabilities: { pay: UNDOABLE },
  });
  await world.worker();
  expect((await world.run("pay")).error).toMatchObject({
    reason: "missing_value",
    message: expect.stringContaining("${customer}"),
  });
  expect((await world.run("look")).status).toBe("completed");
  expect(world.outside.requests).toMatchObject([{ name: "look" }]);
});
