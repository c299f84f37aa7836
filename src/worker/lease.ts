// One delivery of a job: the step that it has in hand, and the inline steps that it goes on to.
import type { Job } from "bullmq";
import type { Host } from "../run/context.js";
import type { Carrier, WorkTask } from "../run/run.js";
import { carriedBy, reachedInline, setDown } from "../run/tasks/inline.js";
import { holderOf, QUEUES } from "../store/jobs/plans.js";
import type { Options } from "../store/runs/update.js";
import { uniqueToken } from "../store/unique.js";
import { Brake } from "./brake.js";
import { takeClaim } from "./claiming.js";
import type { Hand, Station } from "./context.js";
import { Execution, type Ending } from "./interruption.js";
import { consider, takeUp, type Taken } from "./taking-up.js";

/** A run goes on ahead of those that wait for this long. Then its next step queues behind them, as a job. */
const TURN_MS = 1000;

export class JobDelivery implements Hand {
  brake = new Brake();
  worthWaitingFor = false;
  /** Whether its last commit left the run with no task. */
  leftNothing = false;
  private next: Taken | null = null;
  private readonly carrier: Carrier;

  /** It hears of cancellations from now on, until `end`. */
  constructor(
    private readonly station: Station,
    private readonly job: Job,
    readonly runId: string,
    public task: number | null,
    private readonly since = station.store.clock.now(),
  ) {
    this.carrier = { id: uniqueToken(), ...holderOf(job) };
    station.hands.add(this);
  }

  get jobId(): string {
    return this.job.id ?? "";
  }

  end(): void {
    this.station.hands.delete(this);
  }

  /** Makes a change that moves the run on. If that reaches an inline step, the same commit takes it up. */
  async advance<Result>(change: (host: Host) => Result, { reads, durable }: Options<Result>): Promise<Result> {
    const { station, since, task: own } = this;
    const isOver = station.store.clock.now() - since > TURN_MS || station.phase === "stopping";
    const token = uniqueToken();
    const after = (host: Host): void => {
      this.leftNothing = host.run.tasks.length === 0;
      this.next = this.pick(host, token, isOver || this.brake.why !== null);
      this.task = this.next?.task ?? null;
    };
    // What stops the next step must not abort the signal of one that has finished.
    if (!this.brake.why) this.brake = new Brake();
    const turn = isOver ? undefined : { queue: this.job.queueName, since };
    return station.change(this.runId, change, {
      own: own ?? undefined,
      reads,
      durable,
      after,
      turn,
      forgets: own !== null,
    });
  }

  private pick(host: Host, token: string, isOver: boolean): Taken | null {
    const { station, carrier } = this;
    // It has one already if the reply to this very commit was lost.
    const carried = carriedBy(host, carrier.id);
    for (const task of carried.length > 0 || isOver ? carried : reachedInline(host)) {
      const taken = this.hasRoomFor(task) && consider(station, host, task.id, token);
      if (!taken || taken.offer.kind === "unserved") continue;
      task.carrier = carrier;
      return takeUp(station, host, taken);
    }
    return null;
  }

  /** A step's job holds one place of its own queue. A run's job has places apart, for any queue that the worker takes. */
  private hasRoomFor({ queue }: WorkTask): boolean {
    const own = this.job.queueName;
    return own === QUEUES.runs ? this.station.equipment.queues.includes(queue) : own === QUEUES.steps(queue);
  }

  async perform({ task, token, assignment, offer, ancestry, claimed }: Taken): Promise<Ending> {
    const { station, runId, brake } = this;
    for (const span of ancestry?.opened ?? []) span.end();
    const execution = (effect: number | null): Execution =>
      new Execution(station, assignment, { task, token, effect }, brake, (change) =>
        this.advance(change, { durable: true }),
      );
    if (offer.kind === "unserved") return "unfinished";
    if (offer.kind !== "ready") return execution(null).conclude(offer);

    const acts = offer.claim !== null || assignment.kind === "undo";
    this.worthWaitingFor = acts;
    if (claimed === undefined && offer.claim) {
      claimed = await takeClaim(station, { runId, task, holder: this.carrier, brake }, { token, ...offer.claim });
    }
    if (claimed && acts && this.mayHaveLostLock) await this.renewLock();
    if (claimed) return execution(claimed.effect).run(offer, ancestry?.parent ?? null);
    if (offer.withdraw) await station.persist(offer.withdraw);
    return brake.why === "lock_lost" ? "unfinished" : "finished";
  }

  /** After a pause or an outage, the job may be another worker's by now, and its effect undone before it starts. */
  private get mayHaveLostLock(): boolean {
    return Date.now() - (this.job.processedOn ?? 0) > this.station.equipment.lockMs / 2;
  }

  private async renewLock(): Promise<void> {
    const { station, job, brake, carrier } = this;
    const { lockMs } = station.equipment;
    const renew = (): Promise<number> => job.extendLock(carrier.lock, lockMs);
    const askedAt = Date.now();
    const renewed = await brake.unlessPulled(station.persist(({ connection }) => connection.use(renew)));
    if (renewed === 0) brake.pull("lock_lost");
    // An answer that is as old as a lock says nothing.
    if (!brake.why && Date.now() - askedAt >= lockMs) await this.renewLock();
  }

  /** Runs the inline steps that follow, one after another. */
  async carryOn(): Promise<void> {
    for (let taken = this.next; taken; taken = this.next) {
      this.next = null;
      this.leftNothing = false;
      if ((await this.perform(taken)) === "unfinished") {
        await this.station.change(this.runId, (host) => setDown(host, this.carrier.id));
      }
    }
  }
}
