import { z } from "zod";
import { InvoqError } from "../errors.js";
import type { Attendance } from "../language/model.js";
import { enqueue, findEarlier } from "../operations/runs/enqueue.js";
import type { CatalogVersion } from "../run/catalog.js";
import { runDocument, type RunDocument } from "../run/documents/run.js";
import type { Invocation } from "../run/invocation.js";
import { problemWithRun } from "../run/lifecycle.js";
import { hasEnded, hasSettled, PRIORITIES, type Priority, type Tags } from "../run/run.js";
import { objectionTo, scope, type Scope } from "../run/scope.js";
import type { RunStore } from "../store/run-store.js";
import { duration, name, optionsOf, parse, positiveDuration, type Duration } from "../util/options.js";
import { toJsonObject } from "../util/values.js";
import { signalOf, until, type WaitOptions } from "./until.js";

export interface InvokeOptions {
  /** Makes the call idempotent: the same id with the same input gives the same run. */
  id?: string | undefined;
  /** How long `id` stays taken at least, even if the run is no longer kept. */
  dedupeFor?: Duration | undefined;
  /** To find it by, such as `{ customer: "c7" }`. Its items and retries inherit them. */
  tags?: Tags | undefined;
  /** Who asks for the run. Approvers see it. */
  as?: string | undefined;
  /** How long to wait before starting. */
  delay?: Duration | undefined;
  /** Limits the whole run, time spent waiting for people included. */
  timeout?: Duration | undefined;
  /** Default: `auto`. */
  attendance?: Attendance | undefined;
  /** Waiting work of a higher priority goes first. Nested runs and items inherit it. Default: `normal`. */
  priority?: Priority | undefined;
  /** Undo every effect unless the run completes. */
  onFail?: "rollback" | undefined;
  /** @internal */
  scope?: Scope;
}

export interface RunHandle<Run = RunDocument> {
  readonly run_id: string;
  /** False when `id` already had a run. */
  readonly created: boolean;
  /** The run once it is final, however it ended. */
  result(options?: WaitOptions): Promise<Run>;
  /** The same, or the run as soon as it is parked for a person, or suspended. */
  settled(options?: WaitOptions): Promise<Run>;
}

export const callerId = z.string().min(1).max(1000);

const MOST_TAGS = 20;
const TAG_KEY = /^[\p{L}\d][\p{L}\d_.:/-]{0,99}$/u;
const KEY_RULE = "a tag's key is up to 100 letters, digits and _.:/-, and starts with a letter or a digit";
export const tags = z.preprocess(
  (given, context) => {
    // Not as the record's keys, where zod would drop `__proto__` and so widen a filter.
    if (!Object.keys(given ?? {}).every((key) => TAG_KEY.test(key))) context.addIssue(KEY_RULE);
    return given;
  },
  z
    .record(z.string(), z.string("must be text").min(1, "must not be empty").max(500))
    .refine((all) => Object.keys(all).length <= MOST_TAGS, `give at most ${MOST_TAGS}`),
);

const invokeOptions = optionsOf({
  tags: tags.optional(),
  id: callerId.optional(),
  dedupeFor: positiveDuration.optional(),
  as: name.optional(),
  delay: duration.default(0),
  timeout: positiveDuration.optional(),
  attendance: z.enum(["auto", "attended", "unattended"]).optional(),
  priority: z.enum(PRIORITIES).optional(),
  onFail: z.literal("rollback").optional(),
  scope: scope.optional(),
});

export function handleOf(store: RunStore, runId: string, created: boolean): RunHandle {
  return {
    run_id: runId,
    created,
    result: async (options) => until(store, runId, hasEnded, runDocument, signalOf(options)),
    settled: async (options) => until(store, runId, hasSettled, runDocument, signalOf(options)),
  };
}

export function invocationOf(workflow: string, input: unknown, options: InvokeOptions): Invocation {
  const { id, dedupeFor, as, delay, timeout, onFail, ...asGiven } = parse(invokeOptions, options);
  return {
    workflow: parse(name, workflow, "workflow"),
    input: toJsonObject(input, "input"),
    key: id,
    dedupeForMs: dedupeFor,
    requestedBy: as,
    rollbackOnFail: onFail === "rollback",
    delayMs: delay,
    timeoutMs: timeout,
    ...asGiven,
  };
}

/** @param current Read once for many invocations. */
export async function invoke(
  store: RunStore,
  current: () => Promise<CatalogVersion>,
  invocation: Invocation,
): Promise<RunHandle> {
  const catalogVersion = await current();
  const objection =
    invocation.scope && objectionTo(invocation.scope, invocation.workflow, catalogVersion.catalog.workflows);
  if (objection) throw new InvoqError("forbidden", objection);
  // With nothing published yet, the first worker checks it.
  const problem = catalogVersion.version === null ? null : problemWithRun(catalogVersion, invocation);
  if (problem === null) {
    const { runId, created } = await enqueue(store, invocation, { mayBeAwaited: true });
    return handleOf(store, runId, created);
  }
  // What an earlier catalog accepted stays accepted.
  const earlier = await findEarlier(store, invocation);
  if (earlier === null) throw new InvoqError("invalid_input", problem);
  return handleOf(store, earlier, false);
}
