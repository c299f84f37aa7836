// The ordinary bad days. Workers have their default settings, unless a size says otherwise. At the small size a day
// moves on when the ledger has seen something, not when time has passed, so no verdict depends on the machine's speed.
import { setTimeout as sleep } from "node:timers/promises";
import { inboxOf } from "../leftovers.js";
import { BLOCK_MS } from "./handlers.js";
import { EFFECTS } from "./project.js";

/** After these, an undo raises its alert and is tried about once a minute. */
const QUICK_UNDOS = 5;

/** Longer than it takes to mend and retry every list. */
const RETENTION_MS = 30_000;

const secondsOf = (ms) => `${Number((ms / 1000).toFixed(1))} s`;

const alertsOf = async (client) => (await inboxOf(client)).filter(({ kind }) => kind === "alert");

function gate() {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  return { held, release };
}

const burst = {
  title: ({ runs, timeout }) => `${runs} runs come at once, each a 1 s effect with a timeout of ${timeout}`,
  // Few slots make the queue outlast a timeout that even a slow machine keeps.
  small: { runs: 60, timeout: "20s", settings: ["--concurrency", "2"] },
  full: { runs: 600, timeout: "5s", settings: [], isBusy: true },
  async play(stage, { runs, settings }) {
    await stage.addWorker(...settings);
    const accounts = await stage.send(runs, "timed", { workMs: 1000 });
    await stage.ended(accounts);
    const waits = accounts.map(({ sentAt, entries }) => (entries[0]?.at ?? sentAt) - sentAt);
    stage.figures.push(`the last effect started after ${secondsOf(Math.max(...waits))}`);
  },
};

const silence = {
  title: ({ runs, silentMs }) => `Redis is silent for ${secondsOf(silentMs)}, 6 s into ${runs} effects of 25 s`,
  small: { runs: 10, silentMs: 10_000 },
  full: { runs: 30, silentMs: 10_000 },
  async play(stage, { runs, silentMs, outlasting = 0 }) {
    await stage.addWorker();
    await stage.send(runs, "pay", { workMs: 25_000 });
    // Still at work when the time that a worker gets to come back is over.
    await stage.send(outlasting, "ship", { workMs: 6000 + silentMs + 20_000 });
    await stage.started(stage.ledger.all);
    // The second worker has no effects, and stands ready to take them over.
    await Promise.all([stage.addWorker(), sleep(6000)]);
    await stage.redis.silence(silentMs);
  },
};

/** Longer than the lock duration. Some effects end meanwhile, and cannot be reported. */
const longSilence = {
  ...silence,
  title: (size) => `${silence.title(size)} and ${size.outlasting} that outlast it`,
  small: { runs: 10, outlasting: 5, silentMs: 25_000 },
  full: { runs: 30, outlasting: 15, silentMs: 60_000 },
};

/** One worker has all the effects and the handler with the bug. A second stands ready to take them over. */
async function besideEffects(stage, count, workflow, ends) {
  const [effects, bug] = [gate(), gate()];
  await stage.addWorker();
  for (let n = 0; n < count; n++) await stage.send(1, EFFECTS[n % EFFECTS.length], { held: effects.held });
  await stage.started(stage.ledger.all);
  const buggy = await stage.send(1, workflow, { held: bug.held, ends });
  await stage.started(buggy);
  await stage.addWorker();
  bug.release();
  await stage.ended(buggy, "the run with the bug to end");
  effects.release();
  stage.figures.push(
    `the step with the bug started ${buggy[0].entries.length} time(s), and its run ${buggy[0].result.status}`,
  );
}

const block = {
  title: ({ runs }) => `a handler blocks the event loop for ${secondsOf(BLOCK_MS)}, beside ${runs} effects`,
  small: { runs: 10 },
  full: { runs: 30 },
  play: (stage, { runs }) => besideEffects(stage, runs, "block", "completed"),
};

const rejection = {
  title: ({ runs }) => `a handler leaves an unhandled rejection, beside ${runs} effects`,
  small: { runs: 10 },
  full: { runs: 49 },
  play: (stage, { runs }) => besideEffects(stage, runs, "slip", "failed"),
};

const backlog = {
  title: ({ runs }) => `one run comes behind another workflow's ${runs}`,
  // Slow steps keep the backlog there on a fast machine.
  small: { runs: 1000, workMs: 1000, longestWaitMs: null },
  full: { runs: 20_000, workMs: 0, longestWaitMs: 2000, isBusy: true },
  async play(stage, { runs, workMs, longestWaitMs }) {
    const others = await stage.send(runs, "pay", { workMs });
    const startedBy = (time) => others.filter(({ entries }) => entries[0]?.at <= time).length;
    await stage.addWorker();
    await stage.until("the backlog to be under way", () => startedBy(Infinity) >= runs / 10);
    const [lone] = await stage.send(1, "lone");
    const before = startedBy(Infinity);
    await stage.started([lone]);

    const { at } = lone.entries[0];
    const [waitMs, waiting, ahead] = [at - lone.sentAt, runs - before, Math.max(startedBy(at) - before, 0)];
    const [waited, overtaken] = [
      `the lone run waited ${secondsOf(waitMs)}`,
      `${ahead} of ${waiting} waiting steps went ahead of it`,
    ];
    stage.figures.push(waited, overtaken);
    stage.check("the lone run did not wait for the backlog", ahead <= runs / 2, overtaken);
    if (longestWaitMs) stage.check(`it started within ${secondsOf(longestWaitMs)}`, waitMs <= longestWaitMs, waited);
  },
};

const hang = {
  title: ({ runs }) => `${runs} steps hang on one dependency`,
  small: { runs: 60, others: 20 },
  full: { runs: 60, others: 200 },
  async play(stage, { runs, others }) {
    const { held, release } = gate();
    await stage.addWorker();
    await stage.send(runs, "hang", { held });
    await stage.until("steps to hang", () => stage.ledger.open.size >= 40);
    // So that the rest have taken what slots they can get.
    await sleep(2000);
    const since = Date.now();
    await stage.ended(await stage.send(others, "pay"), "the other workflow's runs to end");
    stage.figures.push(`${others} other runs ended in ${secondsOf(Date.now() - since)}`);
    const names = ({ message }) => message.includes("'hang'");
    const finding = await stage.until("doctor to name 'hang'", async () => (await stage.client.doctor()).find(names));
    stage.figures.push(`doctor says: ${finding.message}`);
    release();
  },
};

/** Starts runs while the API is down. Resolves when all their quick undos have failed, with the way to end it. */
async function duringOutage(stage, { runs, downMs }, workflow, ends) {
  const { ledger } = stage;
  await stage.addWorker();
  ledger.isDown = true;
  const since = Date.now();
  const accounts = await stage.send(runs, workflow, { ends });
  const hasGivenUp = ({ entries }) => entries.filter(({ undoes, failed }) => undoes && failed).length >= QUICK_UNDOS;
  await stage.until("the quick undos to fail", () => accounts.every(hasGivenUp));
  return async () => {
    await sleep(Math.max(since + downMs - Date.now(), 0));
    ledger.isDown = false;
    stage.figures.push(`the API was down for ${secondsOf(Date.now() - since)}`);
    return Date.now();
  };
}

const outage = {
  title: () => "an API is down, behind an effect with retries and its undo",
  small: { runs: 1, downMs: 0 },
  full: { runs: 1, downMs: 120_000 },
  async play(stage, size) {
    const recover = await duringOutage(stage, size, "retried", "completed");
    const backAt = await recover();
    await stage.ended(stage.ledger.all);
    const { entries } = stage.ledger.all[0];
    const undos = entries.filter(({ undoes }) => undoes).length;
    stage.figures.push(
      `${entries.length - undos} attempts at the effect and ${undos} at its undo`,
      `the run had ended ${secondsOf(Date.now() - backAt)} after the API was back`,
    );
  },
};

/** Each run has one undo that fails. A function may have a `catch`, so only the runs in YAML end without it. */
async function undosFailed(stage) {
  const { client, ledger } = stage;
  const [inYaml, inCode] = [false, true].map((kind) => ledger.all.filter(({ isCode }) => isCode === kind));
  await stage.ended(inYaml);
  const counted = async () => (await alertsOf(client)).reduce((sum, { count }) => sum + count, 0);
  await stage.until("every undo to have its alert", async () => (await counted()) >= ledger.all.length);
  const runs = await Promise.all(inCode.map(({ handle }) => client.runs.show(handle.run_id)));
  const ended = runs.filter(({ ended_at }) => ended_at);
  stage.check("the runs in code waited for their undos", ended.length === 0, `${ended.length} had ended`);
}

const massOutage = {
  title: ({ runs }) => `an API is down, and fails the effects of ${runs} runs and their undos`,
  small: { runs: 30, downMs: 0 },
  full: { runs: 2000, downMs: 120_000 },
  async play(stage, size) {
    const { client, ledger } = stage;
    const recover = await duringOutage(stage, size, "dunning", "failed");
    const catching = ledger.all.filter(({ isCode }) => isCode);
    for (const account of catching) account.ends = "completed";
    await undosFailed(stage);

    const entries = await alertsOf(client);
    const [first] = entries;
    const found = `the inbox had ${entries.length} alert(s), the first ${first?.severity} with a count of ${first?.count}`;
    const isOne = entries.length === 1 && first.count === size.runs && first.severity === "critical";
    stage.figures.push(found);
    stage.check("one critical alert counted them", isOne, found);
    const named = new Set(isOne ? (await inboxOf(client, { of: first.id })).map(({ run_id }) => run_id) : []);
    const missing = ledger.all.filter(({ handle }) => !named.has(handle.run_id));
    stage.check("it led to every run", missing.length === 0, `${missing.length} are missing`);

    const backAt = await recover();
    await stage.until("the rollbacks to finish", async () => (await client.rollbacks.list({ limit: 1 })).length === 0);
    await stage.until("the alert to close", async () => (await alertsOf(client)).length === 0);
    stage.figures.push(`all was undone and the alert closed ${secondsOf(Date.now() - backAt)} after the API was back`);
    await stage.ended(catching);
    const lastOf = ({ entries }) =>
      entries
        .slice(-2)
        .map(({ what }) => what)
        .join();
    const wrong = catching.filter((account) => lastOf(account) !== "undo pay,mail");
    stage.check("each catch ran once its undo had succeeded", wrong.length === 0, `${wrong.length} did not`);
  },
};

const lostAnswers = {
  title: ({ runs }) => `an API carries out ${runs} effects, but answers them and their reconcile with errors`,
  small: { runs: 10, downMs: 0 },
  full: { runs: 200, downMs: 120_000 },
  async play(stage, { runs, downMs }) {
    const { client, ledger } = stage;
    await stage.addWorker();
    ledger.isDown = true;
    const over = sleep(downMs);
    const accounts = await stage.send(runs, "transfer", { losesAnswers: true });
    await stage.until(
      "the runs to be suspended",
      async () => (await client.runs.count({ status: "suspended" })) === runs,
    );
    const counts = (await alertsOf(client)).map(({ count }) => count);
    // One for the workflow in YAML, and one for its twin in code.
    const isEach = counts.length === 2 && counts[0] + counts[1] === runs;
    stage.check("one alert for each workflow counted them", isEach, `the alerts counted [${counts}]`);

    await over;
    ledger.isDown = false;
    const backAt = Date.now();
    await stage.ended(accounts);
    stage.figures.push(`the runs had ended ${secondsOf(Date.now() - backAt)} after the API was back`);
  },
};

const repairs = {
  title: ({ runs }) =>
    `${runs} lists have an item whose undo fails for longer than the retention, and are retried and erased`,
  small: { runs: 5 },
  full: { runs: 200 },
  async play(stage, { runs }) {
    const { client, ledger } = stage;
    await stage.addWorker("--retention", `${RETENTION_MS}ms`);
    const accounts = await stage.send(runs, "list", { brokenItem: "2" });
    await undosFailed(stage);
    await sleep(RETENTION_MS + 2000);

    for (const account of ledger.all) account.brokenItem = undefined;
    await client.rollbacks.retryAll();
    await stage.until("the rollbacks to finish", async () => (await client.rollbacks.list({ limit: 1 })).length === 0);
    await stage.ended(accounts);
    const repair = async ({ handle }) => {
      const { run_id, result } = await (await client.runs.retry(handle.run_id)).result();
      await client.runs.erase(run_id);
      return (result.checked?.result ?? result).completed;
    };
    const counts = await Promise.all(accounts.map(repair));
    stage.check(
      "every list was finished",
      counts.every((count) => count === 3),
      `they completed ${counts} items`,
    );
    stage.check("every run was erased", (await client.runs.count({ items: true })) === 0, "items are left");
  },
};

export const DAYS = {
  burst,
  silence,
  "long-silence": longSilence,
  block,
  rejection,
  backlog,
  hang,
  outage,
  "mass-outage": massOutage,
  "lost-answers": lostAnswers,
  repairs,
};
