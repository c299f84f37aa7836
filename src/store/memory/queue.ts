// The job queue in memory. It delivers each job as soon as it is ready.
import type { Clock } from "../../util/timing.js";
import type { ActiveJob, JobPlan, JobQueue } from "../job-queue.js";
import { uniqueToken, type JobAddress, type Keys } from "../keys.js";
import type { Keyspace } from "./keyspace.js";

interface Stored extends Omit<JobPlan, "data" | "parent"> {
  data: unknown;
  parent: Stored | undefined;
  children: Set<Stored>;
  deliveries: number;
  losses: number;
  state: "ready" | "active" | "asleep" | "waiting-children";
  promoted?: boolean;
  /** Calls off the timer of one that is asleep. */
  callOff?: () => void;
}

export class MemoryQueue implements JobQueue {
  /** By the key of its lock. */
  private readonly jobs = new Map<string, Stored>();
  private readonly polling = new Set<Stored>();
  private changes = 0;
  /** Never rejects. Until there is one, jobs wait. */
  private process: ((job: ActiveJob) => Promise<void>) | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly keys: Keys,
    private readonly keyspace: Keyspace,
  ) {}

  consume(process: (job: ActiveJob) => Promise<void>): void {
    this.process = process;
    for (const job of this.jobs.values()) if (job.state === "ready") this.wake(job);
  }

  add(plan: JobPlan): Promise<boolean> {
    const parent = plan.parent ? this.jobs.get(this.keys.lock(plan.parent)) : undefined;
    if (plan.parent && !parent) return Promise.resolve(false);
    if (!this.jobs.has(this.keys.lock(plan))) {
      const job: Stored = { ...plan, parent, children: new Set(), deliveries: 0, losses: 0, state: "asleep" };
      this.jobs.set(this.keys.lock(job), job);
      parent?.children.add(job);
      this.sleep(job, plan.delayMs);
    }
    return Promise.resolve(true);
  }

  remove(address: JobAddress): Promise<boolean> {
    const job = this.jobs.get(this.keys.lock(address));
    if (job && isBusy(job)) return Promise.resolve(false);
    if (job) this.drop(job);
    return Promise.resolve(true);
  }

  /** The worker that has the job is lost, so it is delivered again. Its processor must never return. */
  lose(address: JobAddress): void {
    const lock = this.keys.lock(address);
    const job = this.jobs.get(lock);
    if (!job) return;
    this.keyspace.write(["UNLINK", lock]);
    job.losses++;
    this.wake(job);
  }

  /** Something has changed. */
  wakePolling(): void {
    this.changes++;
    for (const job of this.polling) this.wake(job);
  }

  promote(address: JobAddress): Promise<void> {
    this.promoteByLock(this.keys.lock(address));
    return Promise.resolve();
  }

  count(queue: string): Promise<{ waiting: number; active: number }> {
    const counted = (state: Stored["state"]): number =>
      [...this.jobs.values()].filter((job) => job.queue === queue && job.state === state).length;
    return Promise.resolve({ waiting: counted("ready"), active: counted("active") });
  }

  list(queue: string): Promise<{ id: string; data: unknown }[]> {
    return Promise.resolve([...this.jobs.values()].filter((job) => job.queue === queue));
  }

  /** Ends its delay, or the one that it is about to ask for. */
  promoteByLock(lock: string): void {
    const job = this.jobs.get(lock);
    if (job?.state === "asleep") this.wake(job);
    else if (job?.state === "active") job.promoted = true;
  }

  private drop(job: Stored): void {
    const { parent } = job;
    job.callOff?.();
    this.polling.delete(job);
    this.jobs.delete(this.keys.lock(job));
    for (const child of job.children) if (child.state !== "active") this.drop(child);
    parent?.children.delete(job);
    if (parent?.state === "waiting-children" && parent.children.size === 0) this.wake(parent);
  }

  private sleep(job: Stored, ms: number): void {
    job.state = "asleep";
    if (ms > 0 && !job.promoted) job.callOff = this.clock.after(ms, () => this.wake(job));
    else this.wake(job);
  }

  private wake(job: Stored): void {
    job.state = "ready";
    job.promoted = false;
    job.callOff?.();
    this.polling.delete(job);
    void Promise.resolve(job).then(this.deliver);
  }

  private readonly deliver = async (job: Stored): Promise<void> => {
    if (!this.process || job.state !== "ready" || this.jobs.get(this.keys.lock(job)) !== job) return;
    const [lock, token] = [this.keys.lock(job), uniqueToken()];
    const { changes } = this;
    let then = (): void => this.drop(job);
    const putBack = (how: () => void): Promise<void> => Promise.resolve(void (then = how));
    job.state = "active";
    job.deliveries++;
    this.keyspace.write(["SET", lock, token]);
    await this.process({
      ...job,
      hasParent: job.parent !== undefined,
      crashes: { count: job.losses, afterMs: 0 },
      lock: { token, takenAt: 0, durationMs: Infinity },
      renewLock: () => Promise.resolve(true),
      saveData: (data) => Promise.resolve(void (job.data = data)),
      release: () => putBack(() => this.wake(job)),
      postpone: (ms) => putBack(() => this.sleep(job, ms)),
      poll: () => putBack(() => this.sleepUntilChange(job, changes)),
      waitForChildren: async () =>
        job.children.size > 0 && putBack(() => this.sleepUntilChildless(job)).then(() => true),
    });
    this.keyspace.write(["UNLINK", lock]);
    then();
  };

  private sleepUntilChange(job: Stored, seen: number): void {
    if (seen !== this.changes) return this.wake(job);
    job.state = "asleep";
    this.polling.add(job);
  }

  private sleepUntilChildless(job: Stored): void {
    if (job.children.size === 0) this.wake(job);
    else job.state = "waiting-children";
  }
}

function isBusy({ state, children }: Stored): boolean {
  return state === "active" || [...children].some(isBusy);
}
