import { describe, expect, test } from "vitest";
import { code, setUp, STAGES } from "./code/support.js";
import { until } from "./support/until.js";

const key = ({ tenant }) => tenant;
const workflow = code("w", (input, flow) => flow.step("look", input));

describe.each(STAGES)("%s", (stage) => {
  test("each key has its own rate, and a tenant that waits holds no slot that they share", async () => {
    const flags = { look: { rateLimit: { max: 2, per: "1h", key }, concurrency: 1 } };
    const { invoq, log, result } = await setUp(stage, workflow, { flags });
    const noisy = await Promise.all([7, "7", 7, 7].map((tenant) => invoq.invoke("w", { tenant, n: "noisy" })));
    const isWaiting = async ({ run_id }) => (await invoq.runs.show(run_id)).waiting_for[0]?.kind === "limit";
    await until(async () => log.length === 2 && (await Promise.all(noisy.map(isWaiting))).filter(Boolean).length === 2);
    await Promise.all([result({ tenant: 8, n: "quiet" }), result({ n: "none" })]);
    expect(log.sort()).toEqual(["look noisy", "look noisy", "look none", "look quiet"]);
  });

  test("each key has its own slots", async () => {
    const releases = [];
    const does = { look: () => new Promise((resolve) => releases.push(resolve)) };
    const flags = { look: { concurrency: { limit: 1, key } } };
    const { invoq, log } = await setUp(stage, workflow, { flags, does });
    const runs = await Promise.all(["a", "a", "b"].map((tenant) => invoq.invoke("w", { tenant, n: tenant })));
    const kinds = async () =>
      (await Promise.all(runs.map(({ run_id }) => invoq.runs.show(run_id)))).map((run) => run.waiting_for[0]?.kind);
    await until(async () => log.length === 2 && (await kinds()).includes("limit"));
    expect(log.toSorted()).toEqual(["look a", "look b"]);
    delete does.look;
    for (const release of releases) release();
    await Promise.all(runs.map((run) => run.result()));
    expect(log).toHaveLength(3);
  });

  test("a key that throws suspends the run", async () => {
    const flags = { look: { concurrency: { limit: 1, key: ({ account }) => account.tenant } } };
    const { settled, log } = await setUp(stage, workflow, { flags });
    expect([(await settled()).suspension.message, log]).toEqual([
      expect.stringContaining("the key of its limit has failed"),
      [],
    ]);
  });
});

test("tenants with slots of their own still share a rate that has no key", async () => {
  const flags = { look: { rateLimit: { max: 2, per: "1h" }, concurrency: { limit: 1, key } } };
  const { invoq, log } = await setUp("the test kit", workflow, { flags });
  for (const tenant of [1, 2, 3, 4, 5]) await invoq.invoke("w", { tenant });
  const counts = [];
  for (const time of ["0s", "1h", "1h"]) counts.push(await invoq.clock.advance(time).then(() => log.length));
  expect(counts).toEqual([2, 4, 5]);
});
