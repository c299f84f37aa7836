// Events in memory. Each is kept for a day, and taken by one wait.
import type { Host } from "../host/host.js";
import { accepts, deliverEvent, HEARTBEAT, keepAlive } from "../host/waits.js";
import { KEPT_FOR_MS } from "../store/events.js";
import type { EventData } from "../store/job-shape.js";
import type { Memory } from "./memory.js";

export class Events {
  private kept: { sent: EventData; until: number; taken: boolean }[] = [];

  constructor(private readonly memory: Memory) {}

  send(sent: EventData): void {
    const { memory } = this;
    this.kept = this.kept.filter(({ until }) => until > memory.now);
    if (this.kept.some(({ sent: { id, type } }) => id === sent.id && type === sent.type)) return;
    this.kept.push({ sent, until: memory.now + KEPT_FOR_MS, taken: false });
    for (const { run } of memory.hosts) {
      for (const task of run.tasks) {
        if (task.kind !== "event" || task.eventType + HEARTBEAT !== sent.type) continue;
        memory.change(run.id, (host) => keepAlive(host, task.id, sent));
      }
    }
  }

  deliver(host: Host): void {
    const { memory } = this;
    for (const { id } of host.run.tasks.filter(({ kind }) => kind === "event")) {
      const next = this.kept.find(({ sent, until, taken }) => !taken && until > memory.now && accepts(host, id, sent));
      if (!next) continue;
      const { event, principal } = next.sent;
      next.taken = memory.change(host.run.id, (latest) => deliverEvent(latest, id, { event, principal }));
    }
  }
}
