import { createHash, randomBytes, randomInt } from "node:crypto";
import { InvoqError } from "../errors.js";
import { DEFAULT_QUEUE } from "../run/catalog.js";
import type { WaitGroup } from "../run/events/waits.js";
import type { RunStatus } from "../run/run.js";

/** The version of this layout, and of all the JSON stored in it. */
export const FORMAT = 2;
export const DEFAULT_NAMESPACE = "default";

/** Children never share a queue with the run above them: draining a queue would delete that run's job. */
export const QUEUES = {
  runs: "runs",
  nested: "nested-runs",
  forEach: "for-each",
  approvals: "approvals",
  waits: "waits",
  events: "events",
  triggers: "triggers",
  webhooks: "webhooks",
  steps: (queue: string): string => (queue === DEFAULT_QUEUE ? "steps" : `steps.${queue}`),
  rollbacks: (queue: string): string => (queue === DEFAULT_QUEUE ? "rollbacks" : `rollbacks.${queue}`),
};

/** Where everything is in Redis. One hash tag holds a namespace in one slot, so its scripts run on a cluster too. */
export class Keys {
  private readonly prefix: string;

  constructor(readonly namespace: string) {
    if (!/^[\w.-]{1,100}$/.test(namespace)) {
      const rule = "use up to 100 letters, digits, dots, dashes and underscores";
      throw new InvoqError("invalid_input", `${JSON.stringify(namespace)} is not a namespace; ${rule}`);
    }
    this.prefix = `invoq:{${namespace}}`;
  }

  private key(...parts: (string | undefined)[]): string {
    return [this.prefix, ...parts.filter((part) => part !== undefined)].join(":");
  }

  /** BullMQ's prefix. */
  get queues(): string {
    return this.key("q");
  }

  /** String: the token of whoever has the job. BullMQ keeps it. */
  lock(address: string): string {
    const { queue, id } = parseAddress(address);
    return `${this.queues}:${queue}:${id}:lock`;
  }

  /** String: the version of this layout. */
  get format(): string {
    return this.key("format");
  }

  /** String, short-lived: written only so that WAIT has a write to wait for. */
  get fence(): string {
    return this.key("fence");
  }

  /** String, short-lived: shows that a commit has reached the replicas. */
  receipt(rev: string): string {
    return this.key("receipt", rev);
  }

  /** String: the current catalog version. */
  get current(): string {
    return this.key("catalog", "current");
  }

  /** Sorted set: every version ever published, by when. */
  get versions(): string {
    return this.key("catalog", "versions");
  }

  /** Sorted set: the stored versions that are not current, by when they last were. */
  get replaced(): string {
    return this.key("catalog", "replaced");
  }

  /** String: one version, as JSON. */
  catalog(version: string): string {
    return this.key("catalog", version);
  }

  /** Hash: `rev`, `head`, and the cells. */
  run(id: string): string {
    return `${this.prefix}:run:${id}`;
  }

  /** List: a run's trace entries. */
  trace(id: string): string {
    return `${this.prefix}:trace:${id}`;
  }

  /** String: the run that a caller's id stands for, and a digest of what was asked. */
  dedupe(id: string): string {
    return this.key("id", hashOf(id));
  }

  /** Sorted set, all scores 0: every run id, for look-ups by prefix. */
  get ids(): string {
    return this.key("ids");
  }

  /** Sorted set: runs by creation time. */
  runs({ status, workflow }: { status?: RunStatus; workflow?: string } = {}): string {
    return this.key("runs", status ?? "all", workflow);
  }

  /** Sorted sets of runs: by when to check their jobs, and by their next deadline. */
  get open(): string {
    return this.key("open");
  }

  get due(): string {
    return this.key("due");
  }

  /** Sorted set: closed runs, by when their retention ends. */
  get expiring(): string {
    return this.key("expiring");
  }

  /** Sorted set: runs that no worker closed, by when they closed, until a worker gives them its retention. */
  get closed(): string {
    return this.key("closed");
  }

  /** Sorted set: the retentions that workers have had, in milliseconds, by when the last run that got each may go. */
  get retentions(): string {
    return this.key("retentions");
  }

  /** Sorted set: jobs that should be gone, by when to make sure. */
  get leftovers(): string {
    return this.key("litter");
  }

  /** Sorted sets, by creation time. */
  approvals(scope: "pending" | "all", role?: string): string {
    return this.key("approvals", scope, role);
  }

  inbox(scope: "open" | "all"): string {
    return this.key("inbox", scope);
  }

  get rollbacks(): string {
    return this.key("rollbacks");
  }

  /** Set: the runs of a schedule trigger that are in progress. */
  inProgress(trigger: string): string {
    return this.key("in-progress", trigger);
  }

  /** Stream: the last day's events of one type. */
  events(type: string): string {
    return this.key("events", hashOf(type));
  }

  /** Sorted set: those of them that no run has taken. */
  undelivered(type: string): string {
    return this.key("undelivered", hashOf(type));
  }

  /** Hash: by workflow, the run that has taken one event. */
  takers(type: string, id: string): string {
    return this.key("takers", hashOf(JSON.stringify([type, id])));
  }

  /** String: the job of the first event that had this id. */
  eventId(type: string, id: string): string {
    return this.key("event-id", hashOf(JSON.stringify([type, id])));
  }

  /** Set: the workflows that have waited for one type, each with the keys that it correlates on. */
  waitGroups(type: string): string {
    return this.key("correlations", hashOf(type));
  }

  /** Sorted sets, oldest first: the waits of one group with one set of correlated values, and the events with them. */
  waits(match: string): string {
    return this.key("waits", match);
  }

  matching(match: string): string {
    return this.key("matching", match);
  }

  /** String: the last event that has been filed for the group. */
  indexed({ type, keys, path }: WaitGroup): string {
    return this.key("indexed", hashOf(JSON.stringify([type, keys, path])));
  }

  /** Hash: the workers that have been heard from. */
  get workers(): string {
    return this.key("workers");
  }

  /** Hash: the agents that an operator has taken out of service. */
  get agentStatuses(): string {
    return this.key("agent-statuses");
  }

  /** The calls that wait for an agent, those that have a slot, when each lapses, and when the latest were sent. */
  limit(agent: string, part: "line" | "running" | "leases" | "starts"): string {
    return this.key("limit", hashOf(agent), part);
  }

  /** String: a handoff, or how many there have been. */
  handoff(id: string): string {
    return this.key("handoff", id);
  }

  /** Hash: the HTTP API's tokens, by the hash of their secret. */
  get tokens(): string {
    return this.key("tokens");
  }

  /** List: all who have asked for a semaphore, in order. Those within the limit from its head have a slot. */
  waiters(semaphore: string): string {
    return this.key("line", semaphore);
  }

  /** Set: those of them that have been told so. */
  granted(semaphore: string): string {
    return this.key("holders", semaphore);
  }

  /** Sorted set: the semaphores that have changed, by when to make sure that their waiters have been told. */
  get semaphores(): string {
    return this.key("lines");
  }

  /** Hash: how many of one step's items have each status. It is named after the items' semaphore. */
  itemCounts(semaphore: string): string {
    return this.key("tally", semaphore);
  }

  /** Sorted set: the counts that have changed. */
  get changedCounts(): string {
    return this.key("tallies");
  }

  /** Stream: notices for subscribers. */
  get feed(): string {
    return this.key("feed");
  }

  /** Stream: the audit log. Retention leaves it alone. */
  get audit(): string {
    return this.key("audit");
  }

  /** Channel: a run has ended or parked, or its rollback is over. */
  settled(id: string): string {
    return `${this.prefix}:settled:${id}`;
  }

  /** Channel: a run's trace has grown. */
  progress(id: string): string {
    return `${this.prefix}:progress:${id}`;
  }

  /** Channel: the run and the id of each task whose execution must stop. */
  get abort(): string {
    return this.key("abort");
  }
}

/** Users' text of any length, as a part of a key. */
export function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("base64url").slice(0, 27);
}

export interface JobAddress {
  queue: string;
  id: string;
}

export function addressOf({ queue, id }: JobAddress): string {
  return `${queue}/${id}`;
}

export function parseAddress(address: string): JobAddress {
  const [queue = "", id = ""] = address.split("/");
  return { queue, id };
}

const PROCESS = randomBytes(9).toString("base64url");
let made = 0;

/** No process has made it before. It is no secret, and is shorter and cheaper than a UUID. */
export function uniqueToken(): string {
  return PROCESS + (made++).toString(36);
}

// Without i, l, o and u, which are misread.
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";

export function newRunId(): string {
  return `run_${Array.from({ length: 16 }, () => ALPHABET.charAt(randomInt(32))).join("")}`;
}
