// A step that has been in several crashes may be their cause. It runs with no healthy work beside it.
import { setTimeout as sleep } from "node:timers/promises";
import type { Lease } from "./lease.js";

/** One crash is bad luck. After two, suspects run together; after three, each alone, so that the culprit shows. */
export const SUSPECT_AFTER = 2;
const ALONE_AFTER = 3;
/** How long other work waits for a step that has been in only two. */
const SHORT_QUARANTINE_MS = 60_000;

export class Quarantine {
  private readonly suspects = new Map<Lease, { crashes: number; timer?: NodeJS.Timeout | undefined }>();
  /** Stops or resumes the taking of jobs. */
  setPaused: (paused: boolean) => void = () => undefined;

  constructor(private readonly leases: ReadonlySet<Lease>) {}

  get isOn(): boolean {
    return this.suspects.size > 0;
  }

  /** Resolves once the worker's other tasks have ended. False if another suspect is in the way. */
  async enter(lease: Lease, crashes: number): Promise<boolean> {
    const { suspects } = this;
    if (this.isOn && [{ crashes }, ...suspects.values()].some((one) => one.crashes >= ALONE_AFTER)) return false;
    const timer = crashes < ALONE_AFTER ? setTimeout(() => this.leave(lease), SHORT_QUARANTINE_MS) : undefined;
    suspects.set(lease, { crashes, timer });
    this.setPaused(true);
    const hasCompany = (): boolean => [...this.leases].some((other) => other.task !== null && !suspects.has(other));
    while (suspects.has(lease) && !lease.cancellation.why && hasCompany()) await sleep(20);
    return true;
  }

  leave(lease: Lease): void {
    clearTimeout(this.suspects.get(lease)?.timer);
    if (this.suspects.delete(lease) && !this.isOn) this.setPaused(false);
  }
}
