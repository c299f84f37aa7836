// What one day is played on: a Redis, a ledger and workers of its own, so that days can run side by side.
import { join } from "node:path";
import { createClient } from "../../../dist/index.js";
import { until } from "../../support/until.js";
import { Ledger } from "../ledger.js";
import { throughOutages } from "../load.js";
import { startRedis } from "../redis.js";
import { scratchFolder } from "../scratch.js";
import { Worker } from "../worker.js";
import { CAPABILITIES, writeProject } from "./project.js";

const BATCH = 500;

function batchesOf(all) {
  return Array.from({ length: Math.ceil(all.length / BATCH) }, (_, n) => all.slice(n * BATCH, (n + 1) * BATCH));
}

export class Stage {
  ledger = new Ledger([], CAPABILITIES);
  redis;
  client;
  workers = [];
  /** What the day has measured, as phrases. */
  figures = [];
  /** The day's own checks, each with its violations. */
  verdicts = {};
  /** For the report, if the day runs out of time. */
  waitsFor = "its start";
  private dir = scratchFolder();
  private isOver = false;

  async open(size) {
    await this.ledger.start();
    writeProject(this.dir, this.ledger.url, size);
    this.redis = await startRedis(join(this.dir, "redis"), "everysec");
    this.client = createClient({ redis: this.redis.url, namespace: "default" });
    return this;
  }

  async close() {
    this.isOver = true;
    await Promise.all([this.client.close(), ...this.workers.map((worker) => worker.kill())]);
    await this.redis.stop();
  }

  async addWorker(...settings) {
    const worker = new Worker(this.dir, this.redis, settings);
    this.workers.push(worker);
    await worker.start();
  }

  /** Starts runs, every other one as code, and returns their accounts. `ends` is the status that is right for them. */
  async send(count, workflow, { workMs = 0, held = undefined, ends = "completed", ...more } = {}) {
    const first = this.ledger.all.length;
    const accounts = Array.from({ length: count }, (_, n) =>
      this.ledger.add({ tag: `${workflow}-${first + n}`, isCode: n % 2 === 1, workMs, held, ends, ...more }),
    );
    const invoke = async (account) => {
      const { tag, isCode } = account;
      const name = isCode ? `${workflow}-code` : workflow;
      account.sentAt = Date.now();
      account.handle = await throughOutages(() => this.client.invoke(name, { tag }, { id: tag }));
    };
    for (const batch of batchesOf(accounts)) await Promise.all(batch.map(invoke));
    return accounts;
  }

  /** The day's time bound is its only limit. */
  until(what, condition) {
    this.waitsFor = what;
    const check = () => {
      if (this.isOver) throw new Error("The day is over.");
      return condition();
    };
    return until(() => throughOutages(check), what, Infinity);
  }

  started(accounts) {
    return this.until("steps to start", () => accounts.every(({ entries }) => entries.length > 0));
  }

  async ended(accounts, what = "runs to end") {
    this.waitsFor = what;
    const follow = async (account) => {
      const { status, error } = await throughOutages(() => account.handle.result());
      account.result = { status, error };
    };
    for (const batch of batchesOf(accounts.filter(({ result }) => !result))) await Promise.all(batch.map(follow));
  }

  check(name, holds, violation) {
    this.verdicts[name] = holds ? [] : [violation];
  }
}
