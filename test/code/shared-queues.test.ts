// Transactions that pass their calls through a queue or a lock of the user's own.
import { expect, test } from "vitest";
import { code, setUp } from "./support.js";

/** Like `p-queue`, it starts each job where the one before has ended. */
function queue() {
  const jobs = [];
  const next = () => jobs[0]?.().finally(() => (jobs.shift(), next()));
  return (job) => new Promise((resolve, reject) => jobs.push(() => job().then(resolve, reject)) === 1 && next());
}

/** Like `p-limit`, it lets each caller run its own job. */
function lock() {
  let last = Promise.resolve();
  return (job) => (last = last.then(job, job));
}

/** Runs three transactions at once, of which number `thrower` throws at its end. */
async function three(limiter, thrower, body) {
  const workflow = code("w", async (_, flow) => {
    const add = limiter();
    const book = (n) =>
      flow.transaction(async (own) => {
        await body({ flow, own, add, n });
        if (n === thrower) throw new Error("Full.");
      });
    await Promise.allSettled([1, 2, 3].map(book));
  });
  const { result, log, alerts } = await setUp("the test kit", workflow);
  expect((await result()).status).toBe("completed");
  return { undone: log.filter((line) => line.startsWith("undo")), alerts: await alerts() };
}

const payAndShip =
  (name) =>
  async ({ add, n, ...flows }) => {
    for (const id of ["pay", "ship"]) await add(() => flows[name].step(id, { n }));
  };

test.each([2, 3])("a queued call is undone with transaction %i, which asked for it", async (thrower) => {
  const outcome = await three(queue, thrower, ({ flow, add, n }) => add(() => flow.step("pay", { n })));
  expect(outcome).toEqual({ undone: [`undo pay ${thrower}`], alerts: [] });
});

test.each([1, 2, 3])("the flow that transaction %i is given leaves no doubt, and nor does a lock", async (n) => {
  const expected = { undone: [`undo ship ${n}`, `undo pay ${n}`], alerts: [] };
  expect(await three(queue, n, payAndShip("own"))).toEqual(expected);
  expect(await three(lock, n, payAndShip("flow"))).toEqual(expected);
});

test.each([1, 2])(
  "where it cannot be told, transaction %i undoes nothing of another's, and a person is told",
  async (n) => {
    const { undone, alerts } = await three(queue, n, async (given) => {
      await payAndShip("flow")(given);
      await given.flow.sleep(`${given.n}h`);
    });
    expect(undone.filter((line) => !line.endsWith(` ${n}`))).toEqual([]);
    expect(alerts).toContainEqual(expect.stringMatching(/cannot be told.*'w > pay'.*async \(flow\) =>/));
  },
);
