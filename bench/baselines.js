// The same ten steps on bare BullMQ, with one conditional write each, and no validation, trace or recovery.
//   chain    each step is a child job, which stores its result and adds the next
//   inproc   one job runs all the steps
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http2";
import { Queue, QueueEvents, WaitingChildrenError, Worker } from "bullmq";
import { Redis } from "ioredis";
import { STEPS, work } from "./workloads.js";

const STORE_ONCE = `
  if redis.call('HLEN', KEYS[1]) ~= tonumber(ARGV[1]) then return redis.error_reply('out of turn') end
  return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])`;

/** And as a workflow of Restate's, for `restate.js`. */
async function serveRestate({ sdk, port }) {
  const { createEndpointHandler, workflow } = await import(sdk);
  async function run(ctx) {
    const outputs = [];
    for (let n = 0; n < STEPS; n++) outputs.push(await ctx.run(`s${n}`, () => work({ n })));
    return outputs.at(-1);
  }
  const services = [workflow({ name: "steps", handlers: { run } })];
  await once(createServer(createEndpointHandler({ services })).listen(port, "127.0.0.1"), "listening");
}

export async function startBaseline(name, { redis: url, concurrency, ...others }) {
  if (name === "restate") return serveRestate(others);
  const redis = new Redis(url, { scripts: { storeOnce: { numberOfKeys: 1, lua: STORE_ONCE } } });
  const connection = { url, maxRetriesPerRequest: null };
  const steps = new Queue("steps", { connection });
  const take = (run, n) => redis.storeOnce(`outputs:${run}`, n, JSON.stringify(work({ n })));
  const addChild = (run, n) => steps.add("step", { run, n }, { parent: { id: run, queue: "bull:runs" } });

  const processors = {
    chain: {
      async runs(job, token) {
        if (job.attemptsStarted === 1) await addChild(job.id, 0);
        if (await job.moveToWaitingChildren(token)) throw new WaitingChildrenError();
      },
      async steps({ data: { run, n } }) {
        await take(run, n);
        if (n < STEPS - 1) await addChild(run, n + 1);
      },
    },
    inproc: {
      async runs(job) {
        for (let n = 0; n < STEPS; n++) await take(job.id, n);
      },
    },
  };
  for (const [queue, process] of Object.entries(processors[name])) {
    await new Worker(queue, process, { connection, concurrency }).waitUntilReady();
  }
}

/** Like a stage's `run`: it waits for each run, and fetches and checks its outputs. */
export async function baselineProducer(redis) {
  const runs = new Queue("runs", { connection: redis });
  const events = new QueueEvents("runs", { connection: redis, lastEventId: "0" });
  const waiting = new Map();
  events.on("completed", ({ jobId }) => waiting.get(jobId)());
  await events.waitUntilReady();

  async function resultOf(id) {
    await new Promise((resolve) => waiting.set(id, resolve));
    const outputs = Object.values(await redis.hgetall(`outputs:${id}`));
    assert.deepEqual(
      outputs.map((json) => JSON.parse(json).n),
      [...Array(STEPS).keys()],
    );
  }

  return {
    async run(count) {
      const ids = Array.from({ length: count }, (_, n) => `run-${waiting.size + n}`);
      const results = ids.map(resultOf);
      for (let from = 0; from < count; from += 100) {
        await runs.addBulk(ids.slice(from, from + 100).map((jobId) => ({ name: "run", data: {}, opts: { jobId } })));
      }
      await Promise.all(results);
    },
    close: () => Promise.all([runs.close(), events.close()]),
  };
}
