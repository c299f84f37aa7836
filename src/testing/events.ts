// Events in memory. Each is kept for a day, and taken by one wait of each workflow.
import type { RunContext } from "../run/context.js";
import { accepts, consumerOf, deliverEvent, HEARTBEAT, keepAlive, searchOf } from "../run/events/waits.js";
import { KEPT_FOR_MS } from "../store/events/kept.js";
import type { Receipt } from "../store/events/send.js";
import type { EventData } from "../store/jobs/plans.js";
import type { Memory } from "../store/memory/store.js";

export class Events {
  private kept: { sent: EventData; until: number; takers: Map<string, string> }[] = [];

  constructor(private readonly memory: Memory) {}

  send(sent: EventData): Receipt {
    const { memory } = this;
    this.kept = this.kept.filter(({ until }) => until > memory.now);
    if (this.kept.some(({ sent: { id, type } }) => id === sent.id && type === sent.type))
      return { outcome: "duplicate", run_ids: [] };
    const takers = new Map<string, string>();
    this.kept.push({ sent, until: memory.now + KEPT_FOR_MS, takers });
    const keptAlive = [];
    for (const waiting of memory.contexts) {
      const { run } = waiting;
      for (const task of run.tasks) {
        if (task.kind !== "event" || task.eventType + HEARTBEAT !== sent.type) continue;
        if (memory.change(run.id, (ctx) => keepAlive(ctx, task.id, sent))) keptAlive.push(run.id);
      }
      this.deliver(waiting);
    }
    const reached = [...new Set([...keptAlive, ...takers.values()])];
    return { outcome: reached.length > 0 ? "delivered" : "kept", run_ids: reached };
  }

  deliver(ctx: RunContext): void {
    const { memory } = this;
    for (const { id } of ctx.run.tasks) {
      const search = searchOf(ctx, id);
      if (!search) continue;
      const consumer = consumerOf(search.group);
      const next = this.kept.find(
        ({ sent, until, takers }) => !takers.has(consumer) && until > memory.now && accepts(ctx, id, sent),
      );
      if (!next) continue;
      const { event, principal } = next.sent;
      if (memory.change(ctx.run.id, (latest) => deliverEvent(latest, id, { event, principal })))
        next.takers.set(consumer, ctx.run.id);
    }
  }
}
