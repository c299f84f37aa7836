// Makes new runs: those that callers ask for, and the items of an `x-for-each`.
import { SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { Cells } from "../../engine/cells.js";
import { InvoqError } from "../../errors.js";
import { NO_CATALOG, type CatalogVersion } from "../../run/catalog.js";
import { RunContext } from "../../run/context.js";
import { createRun, reservationOf, runReserved, type Invocation } from "../../run/invocation.js";
import { start } from "../../run/lifecycle.js";
import { transition } from "../../run/transition.js";
import { readReplicatedHead } from "../../store/record/read.js";
import { recordOf } from "../../store/record/write.js";
import type { Commit, Guard, RunStore } from "../../store/run-store.js";
import { asParent, isTracing, startSpan } from "../../util/tracing.js";
import { jobsFor } from "../jobs/dispatch.js";
import { grantSlots } from "../limits/semaphores.js";
import { Refused, update } from "./update.js";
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

function commitNew(store: RunStore, ctx: RunContext, along?: Commit): ReturnType<RunStore["commit"]> {
  const { revision, writes } = recordOf(store, ctx);
  writes.push(...writesOf(store, ctx, NOTHING), ...(along?.writes ?? []));
  return store.commit({ revision, guards: along?.guards, writes, jobs: jobsFor(ctx, NOTHING, {}) });
}

export interface Enqueued {
  runId: string;
  /** False when the caller's id already had a run. */
  created: boolean;
}

interface Terms {
  /** The caller may wait for its result. */
  mayBeAwaited?: boolean;
  /** Throws `Refused` while another run of the same trigger is in progress. */
  alone?: boolean;
  /** Default: a new one. */
  runId?: string;
  /** Made in the same commit, in place of reserving the caller's id. Throws `Refused` unless its guards hold. */
  along?: Commit;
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
  const { keys } = store;
  await store.checkFormat();
  const { alone, runId = store.ids.runId() } = terms;
  const ctx = newContext(store, runId, invocation, NO_CATALOG);
  // Whoever waits for a run with a deadline has to read it anyway.
  if (terms.mayBeAwaited && ctx.run.deadline === null) ctx.run.replyTo = store.replies.expect(runId);
  const along = reservation(store, invocation, runId);
  if (alone) along.guards.push({ read: ["SCARD", keys.inProgress(invocation.trigger ?? "")], expected: 0 });

  const outcome = await commitNew(store, ctx, terms.along ?? along);
  if (outcome === "refused") {
    if (terms.along) throw new Refused();
    const earlier = await findEarlier(store, invocation);
    if (earlier !== null) return { runId: earlier, created: false };
    if (alone) throw new Refused();
    // Retention has just freed the id, or a failover has lost it.
    return accept(store, invocation, terms);
  }
  // Under a new id, what is there already can only be this very commit, whose reply was lost.
  const created = outcome === "committed" || terms.runId === undefined;
  if (store.replicas === 0 || (await readReplicatedHead(store, runId))) return { runId, created };
  throw new InvoqError("unavailable", `a failover of Redis has lost run ${runId}; send it again with the same id`);
}

export interface NewItem {
  id: string;
  invocation: Invocation;
  /** Made in the same commit. `Refused` is thrown unless its guards hold. */
  along?: Commit;
}

/** Makes and starts the items of an `x-for-each`, which ask for their slots in this order. Safe to do twice. */
export async function createItems(
  store: RunStore,
  { catalogVersion, run: parent }: Pick<RunContext, "catalogVersion" | "run">,
  items: NewItem[],
): Promise<number> {
  const contexts = items.map(({ id, invocation }) => newContext(store, id, invocation, catalogVersion));
  for (const ctx of contexts) transition(ctx, () => start(ctx, parent.engine.maxParallel));
  const outcomes = await Promise.all(contexts.map((ctx, at) => commitNew(store, ctx, items[at]?.along)));
  if (outcomes.includes("refused"))
    throw new Refused("the item that it retries has changed, or the list's job has lost its lease");
  const semaphores = new Set(contexts.flatMap(({ run }) => run.tickets.map(({ line }) => line)));
  await Promise.all([...semaphores].map((name) => grantSlots(store, update, name)));
  return items.length;
}

function reservation({ keys }: RunStore, invocation: Invocation, runId: string): Commit & { guards: Guard[] } {
  if (!invocation.key) return { guards: [], writes: [] };
  const key = keys.dedupe(invocation.key);
  return {
    guards: [{ read: ["GET", key], expected: null }],
    writes: [["SET", key, reservationOf(runId, invocation)]],
  };
}

/** The run that the caller's id stands for. Throws if that run was asked for something else. */
export async function findEarlier(store: RunStore, invocation: Invocation): Promise<string | null> {
  if (!invocation.key) return null;
  const key = store.keys.dedupe(invocation.key);
  // An id is written with its run. The first sending may have ended at the wait for replicas.
  const stored = await (store.replicas > 0 ? store.getReplicated(key) : store.get(key));

  return stored === null ? null : runReserved(stored, invocation);
}
