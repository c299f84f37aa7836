// Random programs, on a worker that dies at random commits: just before one is stored, or just after.
import fc from "fast-check";
import { defineWorkflow } from "invoq";
import { pino } from "pino";
import { expect, test } from "vitest";
import { Client } from "../../src/client/client.js";
import { readProject } from "../../src/project/project.js";
import { MemoryServer } from "../../src/store/memory/server.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { SimulatedWorker } from "../../src/testing/simulation.js";
import { Functions } from "../../src/worker/functions.js";
import { PROCESSORS } from "../../src/worker/processors/index.js";
import { processTask } from "../../src/worker/task-runner.js";

const leaf = fc.record({
  kind: fc.constantFrom("act", "act", "act-inline", "read", "sleep"),
  ms: fc.integer({ min: 1, max: 5 }),
  fails: fc.constantFrom(false, false, false, false, true),
});
const GROUPS = ["sequence", "all", "race", "flow.race", "allSettled", "catch", "transaction", "invoke"];
const programOf = (depth) =>
  depth === 0
    ? leaf
    : fc.oneof(
        leaf,
        ...GROUPS.map((kind) =>
          fc.record({ kind: fc.constant(kind), parts: fc.array(programOf(depth - 1), { minLength: 1, maxLength: 3 }) }),
        ),
      );

/** Gives the labels of the effects that it takes to stand. Each leaf's label is its place in the program. */
async function play({ kind, parts, ms, fails }, label, flow) {
  const each = () => parts.map((part, at) => play(part, `${label}.${at}`, flow));
  const inTurn = async () => {
    const done = [];
    for (const [at, part] of parts.entries()) done.push(...(await play(part, `${label}.${at}`, flow)));
    return done;
  };
  switch (kind) {
    case "sleep":
      return flow.sleep(`${ms}ms`).then(() => []);
    case "sequence":
      return inTurn();
    case "all":
      return (await Promise.all(each())).flat();
    case "allSettled":
      return (await Promise.allSettled(each())).flatMap(({ value }) => value ?? []);
    case "race":
    case "flow.race": {
      // A replay with another winner would make another call.
      const branches = parts.map((part, at) => () => play(part, `${label}.${at}`, flow));
      const winner = await (kind === "race" ? Promise.race(each()) : flow.race(branches));
      await flow.step("read", { label, winner, at: flow.now(), chance: flow.random(), ms: 1 });
      return winner;
    }
    case "catch":
      return inTurn().catch(() => []);
    case "transaction":
      return flow.transaction(inTurn);
    case "invoke":
      return flow.invoke(`depth${label.split(".").length}`, { program: { kind: "sequence", parts }, label });
    default:
      await flow.step(kind, { label, ms, fails });
      return kind === "read" ? [] : [label];
  }
}

/** Whether it throws, by the rules of plain JavaScript. Null where that depends on a race. */
function throws({ kind, parts, fails }) {
  if (!parts) return kind !== "sleep" && fails;
  if (kind === "catch" || kind === "allSettled") return false;
  const all = parts.map(throws);
  return all.includes(null) || (kind.endsWith("race") && new Set(all).size > 1) ? null : all.includes(true);
}

class Crash extends Error {}

async function simulate(program, crashes) {
  const store = new MemoryStore(new MemoryServer(0));
  const [started, undone] = [[], new Set()];
  const run = async ({ label, ms, fails }) => {
    await worker.sleep(ms);
    if (fails) throw new Error(`${label} failed`);
  };
  const effect = {
    mutation: true,
    run: (input) => (started.push(input.label), run(input)),
    compensate: ({ input }) => undone.add(input.label),
  };
  const workflows = [0, 1, 2, 3].map((depth) =>
    defineWorkflow({
      id: `depth${depth}`,
      onFail: "rollback",
      run: ({ program, label }, flow) => play(program, label, flow),
    }),
  );
  const handlers = [
    { id: "read", run },
    { id: "act", ...effect },
    { id: "act-inline", inline: true, ...effect },
    ...workflows,
  ];
  const project = await readProject({ handlers, catalog: import.meta.dirname });
  const settings = { log: pino({ level: "silent" }), queues: ["default"], maxParallel: null, checksDeterminism: false };
  const worker = new SimulatedWorker(store, { ...project, ...settings, reconnect: () => store });
  await worker.start();

  let commits = 0;
  const commit = store.commit.bind(store);
  store.commit = async (change) => {
    const crash = change.revision?.from && crashes.find(({ at }) => at === commits + 1);
    if (change.revision?.from) commits++;
    const outcome = crash && !crash.isStored ? null : await commit(change);
    if (crash) throw new Crash();
    return outcome;
  };
  worker.process = async (job) => {
    try {
      await (PROCESSORS.get(job.queue) ?? processTask)(worker, job);
    } catch (error) {
      if (!(error instanceof Crash)) return worker.fail(error);
      // Every other time the instances live on, as they do when only the reply to a commit is lost.
      if (commits % 2 === 0) worker.functions = new Functions(worker);
      // A commit that was stored may have let go of it.
      if (await store.jobs.leaseOf(job)) await job.release();
      else job.isLetGo = true;
    }
  };
  const client = new Client(store, "library");
  const handle = await client.invoke("depth0", { program, label: "p" });
  for (;;) {
    const ended = await handle.result().catch((error) => (error instanceof Crash ? null : Promise.reject(error)));
    if (ended) return { ended, started, undone, steps: await client.runs.steps(ended.run_id) };
  }
}

test("whatever the program, and wherever its worker dies, it ends as plain code would, and no effect is repeated", async () => {
  const crashes = fc.array(fc.record({ at: fc.integer({ min: 1, max: 30 }), isStored: fc.boolean() }), {
    maxLength: 6,
  });
  const reached = new Set();
  const holds = fc.asyncProperty(programOf(3), crashes, async (program, crashes) => {
    const { ended, started, undone, steps } = await simulate(program, crashes);
    const isLost = steps.some(({ error }) => error?.reason === "outcome_unknown");
    const standing = started.filter((label) => !undone.has(label));
    expect(started).toEqual([...new Set(started)]);
    if (ended.status === "completed") expect(standing).toEqual(expect.arrayContaining(ended.result));
    else expect([standing, ended.error.reason]).toEqual([[], expect.stringMatching(/handler_error|outcome_unknown/)]);
    if (!isLost && throws(program) !== null) expect(ended.status).toBe(throws(program) ? "failed" : "completed");
    reached.add(`${ended.status}${isLost ? " after a lost effect" : ""}`);
  });
  await fc.assert(holds, { seed: Number(process.env.SEED ?? 20), numRuns: Number(process.env.RUNS ?? 150) });
  expect(reached.size).toBe(4);
});
