// One worker of the fleet: a real `invoq worker` process, with a link to Redis of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { until } from "../support/until.js";

export const CONCURRENCY = 8;
/** The retention outlasts the longest outage, after which the load has yet to read its results. */
const HASTY = ["--lock-duration", "3s", "--retention", "20s", "--concurrency", String(CONCURRENCY)];
const BIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const PRELOAD = new URL("preload.js", import.meta.url).href;
/** Each of the two sends a step down another path in the worker. */
export const CAREFUL = { INVOQ_REPLICAS: "1", NODE_OPTIONS: `--import ${new URL("tracing.js", import.meta.url)}` };
const EXIT_REDIS_UNREACHABLE = 4;

export class Worker {
  /** What each process said last, if it ended without being killed or told to stop. */
  crashes = [];
  /** For its next process. */
  env = {};
  hasTraced = false;
  private child;
  private stopped;

  constructor(
    /** The release that its next process runs. */
    public dir,
    public link,
    private settings = HASTY,
  ) {
    process.on("exit", () => this.signal("SIGKILL"));
  }

  get pid() {
    return this.child.pid;
  }

  /** Like a supervisor, it tries again while Redis is down. */
  async start(...args) {
    const settings = ["--redis", this.link.url, ...this.settings];
    const child = (this.child = spawn(process.execPath, ["--import", PRELOAD, BIN, "worker", ...settings, ...args], {
      cwd: this.dir,
      env: { PATH: process.env.PATH, LOG_LEVEL: "info", ...this.env },
      stdio: ["pipe", "ignore", "pipe"],
    }));
    let [log, ready, ended] = ["", false, false];
    child.stderr.setEncoding("utf8").on("data", (text) => {
      ready ||= (log + text).includes("worker ready");
      this.hasTraced ||= (log + text).includes("span exported");
      log = (log + text).slice(-2000);
    });
    child.on("close", (code, signal) => {
      ended = true;
      if (ready && signal !== "SIGKILL" && !(child === this.stopped && code === 0))
        this.crashes.push(`worker ${child.pid} ended with ${code ?? signal}: ${log}`);
    });
    await until(() => ready || ended, "a worker to start");
    if (ready) return;
    if (child.exitCode !== EXIT_REDIS_UNREACHABLE) throw new Error(`A worker did not start: ${log}`);
    await this.start(...args);
  }

  signal(name) {
    return this.child?.kill(name);
  }

  async kill() {
    if (this.signal("SIGKILL")) await once(this.child, "close");
  }

  /** As in a deploy: it finishes its effects first. */
  async stop() {
    this.stopped = this.child;
    if (this.signal("SIGTERM")) await once(this.child, "close");
  }

  async restart(...args) {
    await this.kill();
    await this.start(...args);
  }
}
