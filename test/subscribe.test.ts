import { expect, test } from "vitest";
import { gated, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

test("a group hears of parked and ended runs and of alerts, also of those from before it came", async () => {
  const world = await createWorld({
    workflows: { w: [step("charge"), gated("pay")] },
    capabilities: { charge: { mutation: true } },
  });
  await world.worker();
  const run = await world.run("w", {}, { id: "mine" });
  await world.reject();

  const heard = [];
  world.client.subscribe({ group: "billing", types: ["run.ended", "run.parked", "inbox"] }, (notice) =>
    heard.push(notice),
  );
  await until(() => heard.length === 3);
  expect(heard).toMatchObject([
    { type: "run.parked", run_id: run.run_id, id: "mine", status: "waiting" },
    { type: "run.ended", status: "failed", error: { code: "F502", reason: "rejected" } },
    { type: "inbox", message: { kind: "alert", needs_person: true } },
  ]);
});

test("each group gets each notice, its members share them, and one that was away catches up", async () => {
  const world = await createWorld({ workflows: { w: [] } });
  await world.worker();
  const heard = { shared: [], away: [] };
  const listen = (group) => world.client.subscribe({ group }, ({ run_id }) => heard[group].push(run_id));
  listen("shared");
  listen("shared");
  const away = listen("away");
  const ids = [(await world.run("w")).run_id];
  await until(() => heard.away.length === 1);
  await away.close();

  for (let count = 0; count < 5; count++) ids.push((await world.run("w")).run_id);
  listen("away");
  await until(() => heard.away.length >= 6 && heard.shared.length >= 6);
  expect([heard.away.toSorted(), heard.shared.toSorted()]).toEqual([ids.toSorted(), ids.toSorted()]);
});

test("a notice whose handler throws comes again, and holds up no other", async () => {
  const world = await createWorld({ workflows: { w: [] } });
  await world.worker();
  const [first, second] = [await world.run("w"), await world.run("w")];
  const [heard, errors] = [[], []];
  world.client.subscribe({ group: "g", onError: ({ message }) => errors.push(message) }, ({ run_id }) => {
    if (heard.push(run_id) === 1) throw new Error("not now");
  });
  await until(() => heard.length === 3);
  expect([heard, errors]).toEqual([[first.run_id, second.run_id, first.run_id], ["not now"]]);
});

test("a handler can close its client, which then opens no connection to wait on", async () => {
  const world = await createWorld({ workflows: { w: [] } });
  await world.worker();
  const client = world.anotherClient();
  const run = await client.invoke("w");
  await new Promise((resolve) => client.subscribe({ group: "once", onError() {} }, () => client.close().then(resolve)));
  await expect(run.result()).rejects.toThrow("this client has been closed");
});

test("a subscriber that is closed while its handler hangs leaves its notices to the group", async () => {
  const world = await createWorld({ workflows: { w: [] } });
  await world.worker();
  const { run_id } = await world.run("w");
  const heard = [];
  let letGo;
  const stuck = world.client.subscribe({ group: "g" }, (notice) => {
    heard.push(notice.run_id);
    return new Promise((resolve) => (letGo = resolve));
  });
  await until(() => heard.length === 1);
  await stuck.close();

  world.client.subscribe({ group: "g" }, (notice) => heard.push(notice.run_id));
  await until(() => heard.length === 2);
  expect(heard).toEqual([run_id, run_id]);
  letGo();
});
