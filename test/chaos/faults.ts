// Strikes the planned faults, and writes down whom each hit and when. They heal in the background, so they overlap.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/until.js";

/** How long a fault waits for an effect to interrupt. */
const AIM_MS = 1000;

export class Faults {
  log = [];
  private healing = new Map();

  constructor(private stage) {}

  async strike({ kind, pick, lastsMs }) {
    const { redis, workers, ledger, producerLink } = this.stage;
    const targets = kind === "redis" ? [redis] : workers;
    const healthy = () => targets.filter((target) => !this.healing.has(target));
    const busy = () => healthy().filter((it) => [...ledger.open].some(({ pid }) => it === redis || it.pid === pid));
    await until(() => healthy().length > 0, "a fault to heal", 90_000);
    const aimUntil = Date.now() + AIM_MS;
    await until(() => busy().length > 0 || Date.now() > aimUntil);
    const choice = busy().length > 0 ? busy() : healthy();
    const target = choice[Math.floor(pick * choice.length)];

    const pids = (target === redis ? workers : [target]).map(({ pid }) => pid);
    const fault = { kind, pids, from: Date.now(), to: Infinity };
    this.log.push(fault);
    const inflict = {
      kill: () => target.restart(),
      pause: () => (target.signal("SIGSTOP"), sleep(lastsMs).then(() => target.signal("SIGCONT"))),
      cut: () => Promise.all([target.link.cut(lastsMs), producerLink.cut(0)]),
      redis: () => redis.crash(lastsMs),
    };
    const healed = inflict[kind]().then(() => {
      fault.to = Date.now();
      this.healing.delete(target);
    });
    this.healing.set(target, healed);
  }

  healed() {
    return Promise.all(this.healing.values());
  }
}
