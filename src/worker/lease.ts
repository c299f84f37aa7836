// One delivery of a job: the step that it has in hand, and the inline steps that it goes on to.
import type { Job } from "bullmq";
import type { RunContext } from "../run/context.js";
import type { InlineOwner, WorkTask } from "../run/run.js";
import { ownedBy, reachedInline, disown } from "../run/tasks/inline.js";
import { holderOf, QUEUES } from "../store/jobs/plans.js";
import type { Options } from "../store/runs/update.js";
import { uniqueToken } from "../store/unique.js";
import { Cancellation } from "./brake.js";
import { takeClaim } from "./claiming.js";
import type { Hand, WorkerContext } from "./context.js";
import { Execution, type Ending } from "./interruption.js";
import { consider, takeUp, type Taken } from "./taking-up.js";

/** A run goes on ahead of those that wait for this long. Then its next step queues behind them, as a job. */
const TURN_MS = 1000;

export class JobDelivery implements Hand {
  cancellation = new Cancellation();
  worthWaitingFor = false;
  /** Whether its last commit left the run with no task. */
  leftNothing = false;
  private next: Taken | null = null;
  private readonly carrier: InlineOwner;

  /** It hears of cancellations from now on, until `end`. */
  constructor(
    private readonly worker: WorkerContext,
    private readonly job: Job,
    readonly runId: string,
    public task: number | null,
    private readonly since = worker.store.clock.now(),
  ) {
    this.carrier = { id: uniqueToken(), ...holderOf(job) };
    worker.hands.add(this);
  }

  get jobId(): string {
    return this.job.id ?? "";
  }

  end(): void {
    this.worker.hands.delete(this);
  }

  /** Makes a change that moves the run on. If that reaches an inline step, the same commit takes it up. */
  async advance<Result>(change: (ctx: RunContext) => Result, { reads, durable }: Options<Result>): Promise<Result> {
    const { worker, since, task: own } = this;
    const isOver = worker.store.clock.now() - since > TURN_MS || worker.phase === "stopping";
    const token = uniqueToken();
    const after = (ctx: RunContext): void => {
      this.leftNothing = ctx.run.tasks.length === 0;
      this.next = this.pick(ctx, token, isOver || this.cancellation.why !== null);
      this.task = this.next?.task ?? null;
    };
    // What stops the next step must not abort the signal of one that has finished.
    if (!this.cancellation.why) this.cancellation = new Cancellation();
    const turn = isOver ? undefined : { queue: this.job.queueName, since };
    return worker.change(this.runId, change, {
      own: own ?? undefined,
      reads,
      durable,
      after,
      turn,
      forgets: own !== null,
    });
  }

  private pick(ctx: RunContext, token: string, isOver: boolean): Taken | null {
    const { worker, carrier } = this;
    // It has one already if the reply to this very commit was lost.
    const carried = ownedBy(ctx, carrier.id);
    for (const task of carried.length > 0 || isOver ? carried : reachedInline(ctx)) {
      const taken = this.hasRoomFor(task) && consider(worker, ctx, task.id, token);
      if (!taken || taken.offer.kind === "unserved") continue;
      task.carrier = carrier;
      return takeUp(worker, ctx, taken);
    }
    return null;
  }

  /** A step's job holds one place of its own queue. A run's job has places apart, for any queue that the worker takes. */
  private hasRoomFor({ queue }: WorkTask): boolean {
    const own = this.job.queueName;
    return own === QUEUES.runs ? this.worker.equipment.queues.includes(queue) : own === QUEUES.steps(queue);
  }

  async execute({ task, token, assignment, offer, ancestry, claimed }: Taken): Promise<Ending> {
    const { worker, runId, cancellation } = this;
    for (const span of ancestry?.opened ?? []) span.end();
    const execution = (effect: number | null): Execution =>
      new Execution(worker, assignment, { task, token, effect }, cancellation, (change) =>
        this.advance(change, { durable: true }),
      );
    if (offer.kind === "unserved") return "unfinished";
    if (offer.kind !== "ready") return execution(null).conclude(offer);

    const acts = offer.claim !== null || assignment.kind === "undo";
    this.worthWaitingFor = acts;
    if (claimed === undefined && offer.claim) {
      claimed = await takeClaim(worker, { runId, task, holder: this.carrier, cancellation }, { token, ...offer.claim });
    }
    if (claimed && acts && this.mayHaveLostLock) await this.renewLock();
    if (claimed) return execution(claimed.effect).run(offer, ancestry?.parent ?? null);
    if (offer.withdraw) await worker.persist(offer.withdraw);
    return cancellation.why === "lock_lost" ? "unfinished" : "finished";
  }

  /** After a pause or an outage, the job may be another worker's by now, and its effect undone before it starts. */
  private get mayHaveLostLock(): boolean {
    return Date.now() - (this.job.processedOn ?? 0) > this.worker.equipment.lockMs / 2;
  }

  private async renewLock(): Promise<void> {
    const { worker, job, cancellation, carrier } = this;
    const { lockMs } = worker.equipment;
    const renew = (): Promise<number> => job.extendLock(carrier.lock, lockMs);
    const askedAt = Date.now();
    const renewed = await cancellation.unlessPulled(worker.persist(({ connection }) => connection.use(renew)));
    if (renewed === 0) cancellation.pull("lock_lost");
    // An answer that is as old as a lock says nothing.
    if (!cancellation.why && Date.now() - askedAt >= lockMs) await this.renewLock();
  }

  /** Runs the inline steps that follow, one after another. */
  async carryOn(): Promise<void> {
    for (let taken = this.next; taken; taken = this.next) {
      this.next = null;
      this.leftNothing = false;
      if ((await this.execute(taken)) === "unfinished") {
        await this.worker.change(this.runId, (ctx) => disown(ctx, this.carrier.id));
      }
    }
  }
}
