// Makes new runs: those that callers ask for, and the items of an `x-for-each`.
import { SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { Cells } from "../../engine/cells.js";
import { InvoqError } from "../../errors.js";
import { NO_CATALOG, type CatalogVersion } from "../../run/catalog.js";
import { RunContext } from "../../run/context.js";
import { reservationOf, runReserved } from "../../run/invocation.js";
import { createRun, start, type Invocation } from "../../run/lifecycle.js";
import { transition } from "../../run/transition.js";
import { asParent, isTracing, startSpan } from "../../util/tracing.js";
import { runJob } from "../jobs/plans.js";
import { serveLine } from "../limits/semaphores.js";
import { commit, type Along } from "../redis/store.js";
import type { RunStore } from "../run-store.js";
import { newRunId, uniqueToken } from "../unique.js";
import { Refused } from "./update.js";
import { NOTHING, writesOf } from "./writes.js";

function newContext(
  { clock }: RunStore,
  id: string,
  invocation: Invocation,
  catalogVersion: CatalogVersion,
): RunContext {
  const cells = new Cells(new Map(), true);
  return new RunContext(createRun(id, invocation, cells, clock.now()), cells, catalogVersion, 0);
}

function commitNew(store: RunStore, ctx: RunContext, along?: Along): ReturnType<typeof commit> {
  const { connection, keys } = store;
  const { guards = [], commands = [] } = along ?? {};
  const rev = uniqueToken();
  const writes = [...writesOf(store, ctx, { rev, head: JSON.stringify(ctx.run) }, NOTHING), ...commands];
  return commit(connection, { key: keys.run(ctx.run.id), from: "", to: rev, guards, commands: writes });
}

export interface Enqueued {
  runId: string;
  /** False when the caller's id already had a run. */
  created: boolean;
}

interface Terms {
  /** Throws `Refused` while another run of the same trigger is in progress. */
  alone?: boolean;
  /** Default: a new one. */
  runId?: string;
}

/** Resolves once Redis has the run. The store's clock must have been read from Redis. */
export async function enqueue(store: RunStore, invocation: Invocation, terms: Terms = {}): Promise<Enqueued> {
  if (!isTracing()) return accept(store, invocation, terms);
  const span = startSpan(`invoke ${invocation.agent ?? invocation.workflow}`, { kind: SpanKind.PRODUCER });
  try {
    const enqueued = await accept(store, { ...invocation, traceParent: asParent(span) }, terms);
    span.setAttribute("invoq.run_id", enqueued.runId);
    return enqueued;
  } catch (error) {
    span.setStatus({ code: SpanStatusCode.ERROR });
    throw error;
  } finally {
    span.end();
  }
}

async function accept(store: RunStore, invocation: Invocation, terms: Terms): Promise<Enqueued> {
  const { keys, replicas } = store;
  await store.checkFormat();
  const { alone, runId = newRunId() } = terms;
  const ctx = newContext(store, runId, invocation, NO_CATALOG);
  const along = reservation(store, invocation, runId);
  if (alone) along.guards.push({ command: ["SCARD", keys.inProgress(invocation.trigger ?? "")], expected: "0" });

  const outcome = await commitNew(store, ctx, along);
  if (outcome === "refused") {
    const earlier = await findEarlier(store, invocation);
    if (earlier !== null) return { runId: earlier, created: false };
    if (alone) throw new Refused();
    // Retention has just freed the id, or a failover has lost it.
    return accept(store, invocation, terms);
  }
  // Under a new id, what is there already can only be this very commit, whose reply was lost.
  const created = outcome === "committed" || terms.runId === undefined;
  // The run is accepted. If its job cannot be added now, the sweep adds it.
  if (created) await store.jobs.add(runJob(ctx)).catch(store.warn);
  if (replicas.wanted === 0 || (await replicas.readRun(runId))) return { runId, created };
  throw new InvoqError("unavailable", `a failover of Redis has lost run ${runId}; send it again with the same id`);
}

/** Makes and starts the items of an `x-for-each`, which join their lines in this order. Safe to do twice. */
export async function createItems(
  store: RunStore,
  { catalogVersion, run: parent }: RunContext,
  items: { id: string; invocation: Invocation }[],
): Promise<void> {
  const contexts = items.map(({ id, invocation }) => newContext(store, id, invocation, catalogVersion));
  for (const ctx of contexts) transition(ctx, () => start(ctx, parent.engine.maxParallel));
  await Promise.all(contexts.map((ctx) => commitNew(store, ctx)));
  await Promise.all(contexts.map((ctx) => store.jobs.add(runJob(ctx))));
  const lines = new Set(contexts.flatMap(({ run }) => run.tickets.map(({ line }) => line)));
  await Promise.all([...lines].map((line) => serveLine(store, line)));
}

function reservation({ keys }: RunStore, invocation: Invocation, runId: string): Along {
  if (!invocation.key) return { guards: [], commands: [] };
  const key = keys.dedupe(invocation.key);
  return {
    guards: [{ command: ["EXISTS", key], expected: "0" }],
    commands: [["SET", key, reservationOf(runId, invocation)]],
  };
}

/** The run that the caller's id stands for. Throws if that run was asked for something else. */
export async function findEarlier(store: RunStore, invocation: Invocation): Promise<string | null> {
  const { connection, keys, replicas } = store;
  if (!invocation.key) return null;
  const key = keys.dedupe(invocation.key);
  // An id is written with its run. The first sending may have ended at the wait for replicas.
  const stored = await (replicas.wanted > 0 ? replicas.read(["get", key]) : connection.use((redis) => redis.get(key)));

  return stored === null ? null : runReserved(stored, invocation);
}
