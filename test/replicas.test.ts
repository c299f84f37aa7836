// With `replicas`, whatever is acknowledged has reached them.
import { createClient } from "invoq";
import { expect, onTestFinished, test } from "vitest";
import { startProxy } from "./support/proxy.js";
import { startRedis, startReplica } from "./support/servers.js";
import { gated, step, UNDOABLE } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

test("no vote, cancellation or event is acknowledged until a replica has it", async () => {
  const primary = await startRedis();
  const world = await createWorld({ workflows: { w: [gated("look")] } }, primary.url);
  const client = createClient({ ...world.connection, replicas: 1 });
  onTestFinished(() => client.close());
  await world.worker();
  const runs = await Promise.all([1, 2, 3, 4].map(() => world.run("w")));
  const requests = (voted, cancelled) => [
    client.approvals.approve(voted.run_id),
    client.runs.cancel(cancelled.run_id),
    client.events.send("paid", {}, { id: "once" }),
  ];

  const refusals = (await Promise.allSettled(requests(runs[0], runs[1]))).map(({ reason }) => reason?.message);
  expect(refusals).toEqual(Array(3).fill(expect.stringContaining("0 of 1 replicas")));
  await startReplica(primary);
  await until(() => client.invoke("w").catch(() => null));
  expect(await Promise.all(requests(runs[2], runs[3]))).toMatchObject([
    { status: "approved" },
    { status: "cancelled" },
    { outcome: "duplicate" },
  ]);
});

test("a result that a failover loses is stored again, and its effect is not undone", async () => {
  const primary = await startRedis();
  await startReplica(primary);
  const proxy = await startProxy(primary.url);
  const world = await createWorld({ workflows: { w: [step("pay")] }, capabilities: { pay: UNDOABLE } }, primary.url);
  const release = world.outside.hold("pay");
  await world.worker({ redis: proxy.url, replicas: 1 });
  const run = await world.client.invoke("w");
  await world.outside.arrival("pay");
  const record = `${world.prefix}:run:${run.run_id}`;
  const claimed = await primary.admin.hgetall(record);

  // As a failover to a replica that had only the claim would.
  const lost = new Promise((resolve) =>
    proxy.before(/:fence/, async () => {
      const receipts = await primary.admin.keys("*:receipt:*");
      resolve(
        await primary.admin
          .multi()
          .del(record, ...receipts)
          .hset(record, claimed)
          .exec(),
      );
    }),
  );
  release({});
  await lost;
  expect([(await run.result()).status, world.outside.log]).toEqual(["completed", ["pay"]]);
});
