// A step that has been in several crashes may be their cause. It runs with no healthy work beside it.
import type { Crashes } from "../engine/state.js";
import { sleep, type Clock } from "../util/timing.js";
import type { Lease } from "./lease.js";

/** One crash is bad luck. After two, suspects run together; after three, each alone, so that the culprit shows. */
export const SUSPECT_AFTER = 2;
const ALONE_AFTER = 3;
/** How long a suspect waits for the worker's effects to end, and for its other tasks, which would only start over. */
const WAIT_FOR_EFFECTS_MS = 10 * 60_000;
const WAIT_FOR_OTHERS_MS = 10_000;
/** Other work goes on once the suspect has run twice as long as when its worker was lost, and this much more. */
const MARGIN_MS = 3000;

export class Quarantine {
  private readonly suspects = new Map<Lease, { count: number; callOff?: () => void }>();
  /** Stops or resumes the taking of jobs. */
  setPaused: (paused: boolean) => void = () => undefined;

  constructor(
    private readonly clock: Clock,
    private readonly leases: ReadonlySet<Lease>,
  ) {}

  get isOn(): boolean {
    return this.suspects.size > 0;
  }

  get runIds(): string[] {
    return [...this.suspects.keys()].map(({ runId }) => runId);
  }

  /** Resolves once the worker's other tasks have ended. False if another suspect is in the way. */
  async enter(lease: Lease, { count, afterMs }: Crashes): Promise<boolean> {
    const { suspects } = this;
    if (this.isOn && [{ count }, ...suspects.values()].some((one) => one.count >= ALONE_AFTER)) return false;
    suspects.set(lease, { count });
    this.setPaused(true);
    const since = this.clock.monotonic();
    const isInTheWay = (other: Lease): boolean =>
      other.task !== null &&
      !suspects.has(other) &&
      this.clock.monotonic() - since < (other.acts ? WAIT_FOR_EFFECTS_MS : WAIT_FOR_OTHERS_MS);
    while (!lease.cancellation.why && [...this.leases].some(isInTheWay)) await sleep(this.clock, 20);
    suspects.set(lease, { count, callOff: this.clock.after(2 * afterMs + MARGIN_MS, () => this.leave(lease)) });
    return true;
  }

  leave(lease: Lease): void {
    this.suspects.get(lease)?.callOff?.();
    if (this.suspects.delete(lease) && !this.isOn) this.setPaused(false);
  }
}
