// Does in memory what workers, queues and the clock do together. It goes round until nothing changes any more.
import { setImmediate as nextTurn } from "node:timers/promises";
import { InvoqError } from "../errors.js";
import type { Project } from "../project/project.js";
import type { Host } from "../run/context.js";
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
    private readonly decide: (host: Host) => void,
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
    const open = memory.hosts.filter(({ run }) => run.endedAt === null || run.tasks.length > 0);
    const { revision } = memory;
    const forEach = (duty: (host: Host) => void) => (): void => open.forEach(duty);
    const duties = [
      forEach((host) => this.passTime(host)),
      () => executions.stopUnwanted(),
      forEach((host) => this.fans.tend(host)),
      forEach((host) => this.events.deliver(host)),
      forEach(this.decide),
      () => this.grantPlaces(open),
      forEach((host) => executions.startDue(host)),
    ];
    return duties.some((duty) => {
      duty();
      return memory.revision !== revision;
    });
  }

  private passTime(host: Host): void {
    if ((dueTimeOf(host) ?? Infinity) > this.memory.now) return;
    this.memory.change(host.run.id, (latest) => start(latest, this.maxParallel));
  }

  private grantPlaces(open: Host[]): void {
    const all = open.flatMap(({ run }) =>
      run.tickets.map((ticket) => ({ run, ticket, key: `${run.id} ${ticket.id}` })),
    );
    for (const { key } of all) if (!this.tickets.has(key)) this.tickets.set(key, this.tickets.size);
    const ahead = new Map<string, number>();
    const orderOf = ({ key }: { key: string }): number => this.tickets.get(key) ?? 0;
    for (const { run, ticket } of all.sort((a, b) => orderOf(a) - orderOf(b))) {
      const position = ahead.get(ticket.line) ?? 0;
      ahead.set(ticket.line, position + 1);
      if (position < ticket.limit && !ticket.granted) this.memory.change(run.id, (host) => grant(host, ticket.id));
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
    const undos = memory.hosts.flatMap(({ run }) =>
      run.tasks.flatMap((task) => (task.kind === "undo" ? task.notBefore : [])),
    );
    const times = [...memory.hosts.map(dueTimeOf), ...undos, ...executions.times];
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
  async until(runId: string, isReady: (run: Run) => boolean, signal?: AbortSignal): Promise<Host> {
    for (;;) {
      await (signal ? unlessAborted(signal, this.idle()) : this.idle());
      signal?.throwIfAborted();
      const host = this.memory.read(runId);
      if (isReady(host.run)) return host;
      if (this.skipAhead(Infinity)) continue;
      const waits = JSON.stringify(waitingFor(host));
      throw new InvoqError("conflict", `run ${runId} would wait for ever, for ${waits}; give it that first`);
    }
  }
}

function dueTimeOf(host: Host): number | null {
  return host.run.status === "pending" ? host.run.notBefore : nextWakeOf(host);
}
