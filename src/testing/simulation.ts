// Does in memory what workers, queues and the clock do together. It goes round until nothing changes any more.
import { setImmediate as nextTurn } from "node:timers/promises";
import { InvoqError } from "../errors.js";
import type { Project } from "../project/project.js";
import type { RunContext } from "../run/context.js";
import { waitingFor } from "../run/documents/waiting.js";
import { start } from "../run/lifecycle.js";
import type { Run } from "../run/run.js";
import { grant } from "../run/semaphores.js";
import { earliest } from "../run/tasks/tasks.js";
import { nextWakeOf } from "../run/transition.js";
import type { Memory } from "../store/memory/store.js";
import { unlessAborted } from "../util/timing.js";
import { Events } from "./events.js";
import { Executions } from "./executions.js";
import { Fans } from "./fans.js";

const HINT_AFTER_MS = 3000;

export class Simulation {
  readonly events: Events;
  readonly executions: Executions;
  private readonly fans: Fans;
  /** Every ticket that has been seen, as `run id`, in the order in which they joined their lines. */
  private readonly tickets = new Map<string, number>();
  private watchers: (() => void)[] = [];
  private failure: { error: unknown } | undefined;

  /** @param decide Casts the scripted votes on a run. */
  constructor(
    private readonly memory: Memory,
    project: Pick<Project, "handlers" | "agents">,
    private readonly decide: (ctx: RunContext) => void,
    private readonly maxParallel: number | null,
  ) {
    this.executions = new Executions(memory, project, this.stir);
    this.events = new Events(memory);
    this.fans = new Fans(memory);
  }

  /** Does all that takes no time. What goes wrong is thrown at whoever waits next. */
  readonly stir = (): void => {
    try {
      while (this.goRound());
    } catch (error) {
      this.failure ??= { error };
    }
    for (const watcher of this.watchers.splice(0)) watcher();
  };

  /** The earlier duties come first, so that nothing starts which is about to be stopped. */
  private goRound(): boolean {
    const { memory, executions } = this;
    const open = memory.contexts.filter(({ run }) => run.endedAt === null || run.tasks.length > 0);
    const { revision } = memory;
    const forEach = (duty: (ctx: RunContext) => void) => (): void => open.forEach(duty);
    const duties = [
      forEach((ctx) => this.passTime(ctx)),
      () => executions.stopUnwanted(),
      forEach((ctx) => this.fans.tend(ctx)),
      forEach((ctx) => this.events.deliver(ctx)),
      forEach(this.decide),
      () => this.grantPlaces(open),
      forEach((ctx) => executions.startDue(ctx)),
    ];
    return duties.some((duty) => {
      duty();
      return memory.revision !== revision;
    });
  }

  private passTime(ctx: RunContext): void {
    if ((dueTimeOf(ctx) ?? Infinity) > this.memory.now) return;
    this.memory.change(ctx.run.id, (latest) => start(latest, this.maxParallel));
  }

  private grantPlaces(open: RunContext[]): void {
    const all = open.flatMap(({ run }) =>
      run.tickets.map((ticket) => ({ run, ticket, key: `${run.id} ${ticket.id}` })),
    );
    for (const { key } of all) if (!this.tickets.has(key)) this.tickets.set(key, this.tickets.size);
    const ahead = new Map<string, number>();
    const orderOf = ({ key }: { key: string }): number => this.tickets.get(key) ?? 0;
    for (const { run, ticket } of all.sort((a, b) => orderOf(a) - orderOf(b))) {
      const position = ahead.get(ticket.line) ?? 0;
      ahead.set(ticket.line, position + 1);
      if (position < ticket.limit && !ticket.granted) this.memory.change(run.id, (ctx) => grant(ctx, ticket.id));
    }
  }

  /** Resolves when every handler and agent has returned, or sleeps. */
  private async idle(): Promise<void> {
    this.stir();
    for (;;) {
      await nextTurn();
      if (this.failure) throw this.failure.error;
      const [step] = this.executions.awake;
      if (step === undefined) return;
      const hint = `the clock stands still until step '${step}' returns; to have it take time, let it await clock.sleep`;
      const timer = setTimeout(() => process.emitWarning(hint, "InvoqWarning"), HINT_AFTER_MS);
      await new Promise<void>((resolve) => this.watchers.push(resolve));
      clearTimeout(timer);
    }
  }

  /** Moves the clock to the next time at which something is due. False if there is none up to `limit`. */
  private skipAhead(limit: number): boolean {
    const { memory, executions } = this;
    if (executions.wakeDue()) return true;
    const undos = memory.contexts.flatMap(({ run }) =>
      run.tasks.flatMap((task) => (task.kind === "undo" ? task.notBefore : [])),
    );
    const times = [...memory.contexts.map(dueTimeOf), ...undos, ...executions.times];
    const next = earliest(...times.filter((time) => time !== null && time > memory.now));
    if (next === null || next > limit) return false;
    memory.now = next;
    return true;
  }

  async advanceTo(time: number): Promise<void> {
    do await this.idle();
    while (this.skipAhead(time));
    this.memory.now = Math.max(this.memory.now, time);
  }

  /** Skips as much time as it takes. Throws if no amount would do. */
  async until(runId: string, isReady: (run: Run) => boolean, signal?: AbortSignal): Promise<RunContext> {
    for (;;) {
      await (signal ? unlessAborted(signal, this.idle()) : this.idle());
      signal?.throwIfAborted();
      const ctx = this.memory.read(runId);
      if (isReady(ctx.run)) return ctx;
      if (this.skipAhead(Infinity)) continue;
      const waits = JSON.stringify(waitingFor(ctx));
      throw new InvoqError("conflict", `run ${runId} would wait for ever, for ${waits}; give it that first`);
    }
  }
}

function dueTimeOf(ctx: RunContext): number | null {
  return ctx.run.status === "pending" ? ctx.run.notBefore : nextWakeOf(ctx);
}
