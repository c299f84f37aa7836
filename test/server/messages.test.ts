import { expect, test } from "vitest";
import { code } from "../code/support.js";
import { createServedWorld, refusal } from "./support.js";

const workflow = code("w", async ({ got = [] }, flow) => {
  const { type, data, sender } = await flow.receive(["n", "stop"]);
  return type === "stop" ? { got } : flow.continueAsNew({ got: [...got, [data.n, sender]] });
});

test("a message needs a right, and goes only to a run that its sender may see", async () => {
  const { world, as } = await createServedWorld({ handlers: [workflow] });
  await world.worker();
  const [shop, other, dana, ops] = await Promise.all([
    as("shop", ["enqueue"]),
    as("other", ["enqueue"]),
    as("dana", ["approve"]),
    as("ops", ["operate"]),
  ]);
  const start = (n) =>
    shop.post(
      "/v1/runs",
      { workflow: "w", message: { type: "n", data: { n }, id: `m${n}` } },
      { "Idempotency-Key": "r" },
    );
  const [first, again] = [await start(0), await start(0)];
  expect([first.status, again.status]).toEqual([201, 200]);
  const send = (caller, id, n) =>
    caller.post(`/v1/runs/${id}/messages`, { type: "n", data: { n } }, { "Idempotency-Key": `m${n}` });
  const { run_id } = first.body;

  expect(await send(dana, run_id, 1)).toMatchObject(refusal(403, "forbidden"));
  expect(await send(other, run_id, 1)).toMatchObject(refusal(404, "not_found"));
  expect(await send(shop, "r", 0)).toMatchObject({ status: 202, body: { outcome: "duplicate" } });
  expect(await send(shop, run_id, 1)).toMatchObject({ status: 202, body: { outcome: "sent" } });
  await send(ops, run_id, 1);
  expect((await world.cli("runs", "send", "shop/r", "n", "--data", '{"n": 2}', "--as", "erin")).stdout).toMatch(
    /^Sent to run_/,
  );
  const { code, json } = await world.cli("run", "w", "--id", "shop/r", "--message", "stop", "--wait", "--json");
  expect([code, json.result.got]).toEqual([
    0,
    [
      [0, "shop"],
      [1, "shop"],
      [1, "ops"],
      [2, "erin"],
    ],
  ]);
  expect(await send(shop, "r", 3)).toMatchObject(refusal(409, "conflict", /has ended/));
});

test("each principal has debounce keys of its own", async () => {
  const { as } = await createServedWorld({ handlers: [workflow] });
  const [shop, other] = await Promise.all([as("shop"), as("other")]);
  const statuses = [];
  for (const caller of [shop, other, shop])
    statuses.push(
      (await caller.post("/v1/runs", { workflow: "w", debounce: { key: "k", period: "1h", max_wait: "2h" } })).status,
    );
  expect(statuses).toEqual([201, 201, 200]);
});
