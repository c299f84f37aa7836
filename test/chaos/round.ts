// The round of crashes: set the stage, run the load through the faults, and judge it.
import { join } from "node:path";
import { createClient } from "../../dist/index.js";
import { until } from "../support/until.js";
import { Faults } from "./faults.js";
import { isTouched, judge, unknownsOf } from "./judge.js";
import { Ledger } from "./ledger.js";
import { leftovers, openMessages } from "./leftovers.js";
import { runLoad } from "./load.js";
import { writeProject } from "./project.js";
import { startProxy } from "./proxy.js";
import { startRedis } from "./redis.js";
import { scratchFolder } from "./scratch.js";
import { Worker } from "./worker.js";

const WORKERS = 3;
/** A worker that wakes from a pause can act after its run has ended. The undo that follows takes a moment. */
const LATE_UNDO_MS = 10_000;

async function setStage(plan) {
  const dir = scratchFolder();
  const ledger = await new Ledger(plan).start();
  writeProject(dir, ledger.url);
  const redis = await startRedis(join(dir, "redis"));
  const [producerLink, ...links] = await Promise.all(Array.from({ length: WORKERS + 1 }, () => startProxy(redis.port)));
  const workers = links.map((link) => new Worker(dir, link));
  await Promise.all(workers.map((worker) => worker.start()));
  const client = createClient({ redis: producerLink.url, namespace: "default" });
  return { ledger, redis, workers, producerLink, client };
}

function summarise(accounts, faults) {
  const count = (kind) => faults.filter((fault) => fault.kind === kind).length;
  const touched = accounts.filter((account) => isTouched(account, faults));
  const tookMs = ({ result }) => (result ? Date.parse(result.ended_at) - Date.parse(result.created_at) : 0);
  const slowest = accounts.reduce((a, b) => (tookMs(b) > tookMs(a) ? b : a));
  return [
    `${accounts.length} runs, ${accounts.flatMap(({ entries }) => entries).length} entries in the ledger`,
    `${count("kill")} worker kills, ${count("pause")} pauses, ${count("cut")} cuts, ${count("redis")} Redis kills`,
    `${touched.length} runs touched, ${accounts.flatMap(unknownsOf).length} effects outcome_unknown`,
    `${accounts.filter(({ isMended }) => isMended).length} lists mended, ${accounts.filter(({ isErasedFirst }) => isErasedFirst).length} of them erased before their retry`,
    `the slowest run, ${slowest.tag}, took ${Math.round(tookMs(slowest) / 1000)} s`,
  ].join("\n");
}

export async function playRound(plan) {
  const stage = await setStage(plan);
  const { client, ledger, redis, workers } = stage;
  const faults = new Faults(stage);
  await runLoad(stage, faults);

  const alerts = (await openMessages(client)).filter(({ needs_person }) => needs_person);
  const verdicts = () => judge(ledger.all, faults.log, alerts);
  const patience = Date.now() + LATE_UNDO_MS;
  await until(() => Object.values(verdicts()).flat().length === 0 || Date.now() > patience);
  const left = await leftovers(stage);
  await Promise.all([client.close(), ...workers.map((worker) => worker.kill())]);
  await redis.stop();
  return {
    summary: summarise(ledger.all, faults.log),
    verdicts: {
      ...verdicts(),
      "no job or key was left over": left,
      "no worker ended by itself": workers.flatMap(({ crashes }) => crashes),
    },
  };
}
