// Starting a run is quicker than finishing it. Left alone, a worker would spend half its time on starting a backlog
// of runs whose first steps then only wait.
import { setTimeout as sleep } from "node:timers/promises";
import { QUEUES } from "../store/keys.js";
import type { RedisStore } from "../store/redis/store.js";

const ENOUGH_STEPS = 1000;
const LOOK_EVERY_MS = 100;
/** The run may be for another queue, which is idle. */
const MOST_LOOKS = 10;

export class Backlog {
  private room: Promise<void> | undefined;
  private trustedUntil = 0;

  constructor(
    private readonly store: RedisStore,
    private readonly queues: string[],
  ) {}

  /** Undefined when there is no need to wait. It never holds up the first run of a burst. */
  roomForRun(): Promise<void> | undefined {
    if (this.room || performance.now() < this.trustedUntil) return this.room;
    this.room = this.waitForRoom()
      .catch(this.store.warn)
      .finally(() => {
        this.room = undefined;
        this.trustedUntil = performance.now() + LOOK_EVERY_MS;
      });
    return undefined;
  }

  private async waitForRoom(): Promise<void> {
    const count = (queue: string): Promise<number> =>
      this.store.jobs.use(QUEUES.steps(queue), (jobs) => jobs.getWaitingCount());
    for (let look = 0; look < MOST_LOOKS; look++) {
      if (Math.min(...(await Promise.all(this.queues.map(count)))) < ENOUGH_STEPS) return;
      await sleep(LOOK_EVERY_MS);
    }
  }
}
