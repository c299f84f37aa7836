import { expect, test } from "vitest";
import { until } from "../support/until.js";
import { createExample } from "./support.js";

const WORKFLOW = "chase_overdue_invoices";
const DAY_MS = 86_400_000;

/** A customer's invoices are neighbours, so they would be chased together if nothing kept them apart. */
const OVERDUE = Array.from({ length: 500 }, (_, index) => {
  const customer = `c${Math.floor(index / 4)}`;
  return { number: `R-${index}`, customer, email: `${customer}@example.com`, due: "2025-01-31" };
});

const numberIn = (text) => /R-\d+/.exec(text)[0];

/** Has the catalog's schedule fire as if that had been due some nights ago, and waits until the workers are done with it. */
async function strike(world, nightsAgo) {
  const { redis, prefix, client } = world;
  const [{ id, next_at }] = await client.schedules.list();
  const stored = JSON.parse(await redis.hget(`${prefix}:schedules`, id));
  await redis.hset(`${prefix}:schedules`, id, JSON.stringify({ ...stored, next: stored.next - nightsAgo * DAY_MS }));
  await redis.zadd(`${prefix}:firings`, 0, id);
  await until(async () => (await client.schedules.show(id)).next_at >= next_at, "the firing");
}

test("500 invoices are chased five at a time and one per customer, through failures and a killed worker", async () => {
  const { world, startWorker, ledger } = await createExample("invoices.yaml");
  const nights = () => world.client.runs.list({ workflow: WORKFLOW });
  const notYetDue = { ...OVERDUE[0], number: "R-500", due: "2999-01-01" };
  world.write("invoices.json", JSON.stringify([...OVERDUE.with(7, { ...OVERDUE[7], email: "unknown" }), notYetDue]));

  // From the 100th on, mails hang just after they are sent, until every slot is taken and the worker is killed.
  const sending = new Map();
  const seen = [];
  let hanging = 0;
  world.outside.on("send-mail", ({ runId, input }) => void seen.push([...sending.set(runId, input.to).values()]));
  const finish = ({ runId }) => void sending.delete(runId);
  world.outside.on("after send-mail", (mail) => (seen.length < 100 ? finish(mail) : new Promise(() => hanging++)));

  const doomed = await startWorker();
  await strike(world, 3);
  await until(() => hanging >= 5, "five mails in flight");
  await strike(world, 2);
  expect(await nights()).toHaveLength(1);
  const [night] = await nights();

  await doomed.kill();
  sending.clear();
  world.outside.on("after send-mail", finish);
  await Promise.all([startWorker(), startWorker()]);
  expect((await world.result(night)).status).toBe("completed");

  expect(Math.max(...seen.map((addresses) => addresses.length))).toBe(5);
  expect(seen.filter((addresses) => new Set(addresses).size < addresses.length)).toEqual([]);

  const mails = await ledger("mails");
  const summary = mails.find(({ to }) => to === "accounts@example.com");
  const reminded = mails.filter((mail) => mail !== summary).map(({ text }) => numberIn(text));
  const reachable = OVERDUE.toSpliced(7, 1).map(({ number }) => number);
  expect(reminded.sort()).toEqual(reachable.sort());

  // The mails that were cut off are found to have gone out, so they count, and are not sent again.
  const [headline, ...failures] = summary.text.split("\n");
  expect(headline).toBe("Sent 499 of 500 reminders.");
  expect(failures.map(numberIn)).toEqual(["R-7"]);
  expect(world.outside.all("send-mail").at(-1).input).toEqual(summary);
});

test("a night without invoices sends nothing, a run by hand waits for it, and the next night runs again", async () => {
  const { world, startWorker, ledger } = await createExample("invoices.yaml");
  await startWorker();
  const release = world.outside.hold("list-overdue");
  await strike(world, 3);
  await world.outside.arrival("list-overdue");
  const byHand = await world.client.invoke(WORKFLOW);
  await world.reaches(byHand, ({ waiting_for }) => waiting_for[0]?.kind === "place");
  release();
  expect(await byHand.result()).toMatchObject({ status: "completed", steps_executed: ["overdue"] });

  await strike(world, 2);
  await until(async () => (await world.client.runs.list({ status: "completed" })).length >= 3, "the next night");
  expect(await ledger("mails")).toEqual([]);
});
