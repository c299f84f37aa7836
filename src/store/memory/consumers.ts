// One worker's consumers of the jobs in memory.
import type { ActiveJob, Consumer, Consumers, ConsumerTerms } from "../job-queue.js";
import { leaseKeyOf, type MemoryJobs, type StoredJob } from "./jobs.js";

/** Carries one request of a process to the shared state, and its reply back. A simulator may hold up or lose either. */
export type Send = <Reply>(name: string, request: () => Reply) => Promise<Reply>;

const TRY_AGAIN_MS = 500;

export class MemoryConsumers implements Consumers {
  private readonly paused = new Set<string>();
  /** The queue of each delivery that is being processed. */
  private readonly running = new Map<Promise<void>, string>();
  private taking: Promise<void> | undefined;
  private state: "taking" | "draining" | "closed" = "taking";
  private hasRenewed = false;

  constructor(
    private readonly jobs: MemoryJobs,
    private readonly send: Send,
    private readonly consumers: Consumer[],
    private readonly terms: ConsumerTerms,
  ) {}

  start(): Promise<void> {
    this.jobs.watchers.add(this.look);
    this.look();
    return Promise.resolve();
  }

  async renew(held: ActiveJob[]): Promise<ActiveJob[]> {
    const lost = await this.send("renew", () => {
      const lost = held.filter((job) => !this.jobs.renew(job, job.lease.token));
      this.jobs.requeueLapsed(
        this.consumers.map(({ queue }) => queue),
        this.terms.leaseMs,
        !this.hasRenewed,
      );
      return lost;
    });
    this.hasRenewed = true;
    return lost;
  }

  setPaused(queues: string[], isPaused: boolean): void {
    for (const queue of queues) this.paused[isPaused ? "add" : "delete"](queue);
    this.look();
  }

  async drain(): Promise<void> {
    this.state = "draining";
    await this.taking;
    await Promise.all(this.running.keys());
  }

  close(): Promise<void> {
    this.state = "closed";
    this.jobs.watchers.delete(this.look);
    return Promise.resolve();
  }

  /** The jobs that are due, and that there is room for. */
  private wanted(): [StoredJob, Consumer][] {
    const held = [...this.running.values()];
    return this.jobs.due.flatMap((job): [StoredJob, Consumer][] => {
      const consumer = this.consumers.find(({ queue }) => queue === job.queue);
      if (!consumer || this.state !== "taking" || this.paused.has(job.queue)) return [];
      if (consumer.concurrency < Infinity && held.filter((queue) => queue === job.queue).length >= consumer.concurrency)
        return [];
      held.push(job.queue);
      return [[job, consumer]];
    });
  }

  private readonly look = (): void => {
    // Not at once: whoever has made a job due is in the middle of a request.
    this.taking ??= Promise.resolve().then(() => this.takeAll());
  };

  private async takeAll(): Promise<void> {
    while (this.wanted().length > 0) {
      try {
        const taken = await this.send("take", () => this.wanted().map(([job, consumer]) => this.take(job, consumer)));
        if (this.state !== "closed") for (const begin of taken) begin();
      } catch (error) {
        this.terms.onError(error);
        await new Promise<void>((resolve) => this.jobs.clock.after(TRY_AGAIN_MS, resolve));
      }
    }
    this.taking = undefined;
  }

  /** Returns the way to begin with it. */
  private take(job: StoredJob, { process }: Consumer): () => void {
    const { jobs, send, terms } = this;
    const { clock, changes } = jobs;
    const [token, takenAt] = [jobs.take(job, terms.leaseMs), clock.now()];
    const letGo = (name: string, how: () => void): Promise<void> =>
      send(name, () => {
        jobs.endLease(job, token);
        how();
      }).then(() => void (delivery.isOver = true));
    const delivery = { isOver: false };
    const active = {
      ...job,
      hasParent: job.parent !== undefined,
      lease: {
        token,
        guard: { read: ["GET", leaseKeyOf(job)], expected: token },
        durationMs: terms.leaseMs,
        ageMs: () => clock.now() - takenAt,
        renew: () => send("renew", () => jobs.renew(job, token)),
      },
      saveData: (data): Promise<void> => send("saveData", () => void (job.data = active.data = data)),
      release: () => letGo("release", () => jobs.wake(job)),
      postpone: (ms) => letGo("postpone", () => jobs.delay(job, ms)),
      poll: (ms) => letGo("postpone", () => jobs.poll(job, ms, changes)),
      waitForChildren: async () =>
        (delivery.isOver = await send("waitForChildren", () => {
          if (job.children.size > 0) jobs.endLease(job, token).state = "waiting-children";
          return job.children.size > 0;
        })),
    } satisfies ActiveJob;
    const deliver = async (): Promise<void> => {
      let end = (): void => (job.children.size > 0 ? jobs.fail(job) : jobs.drop(job));
      try {
        await process(active);
      } catch (error) {
        terms.onError(error, active);
        end = () => jobs.fail(job);
      }
      if (!delivery.isOver && this.state !== "closed") await letGo("end", end).catch(terms.onError);
    };
    return () => {
      const running = deliver().then(() => {
        this.running.delete(running);
        this.look();
      });
      this.running.set(running, job.queue);
    };
  }
}
