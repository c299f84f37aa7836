import { z } from "zod";
import { callsOf, type CallDocument } from "../run/documents/effects.js";
import type { RunSummary } from "../run/documents/notices.js";
import { runDocument, summaryOf, type RunDocument } from "../run/documents/run.js";
import { traceDocuments, type TraceDocument } from "../run/documents/trace.js";
import { cancel, rollBackRun } from "../run/lifecycle.js";
import { STATUSES, type RunStatus } from "../run/run.js";
import { queuedTasks } from "../store/jobs/dispatch.js";
import { awaitsAdmission } from "../store/limits/admission.js";
import type { RunStore } from "../store/run-store.js";
import { listRuns, readTrace } from "../store/runs/lists.js";
import { retryRun } from "../store/runs/retry.js";
import { update } from "../store/runs/update.js";
import { view } from "../store/runs/view.js";
import { optionsOf, parse } from "../util/options.js";
import { handleOf, type RunHandle } from "./invoke.js";
import { CALL, resolveRun, theOnly } from "./resolve.js";
import { acting, actor, paging, remark, type Acting, type Paging } from "./shapes.js";
import { until, waiting, type WaitOptions } from "./until.js";
import { watch, type WatchOptions } from "./watch.js";

export interface RunFilter extends Paging {
  status?: RunStatus | undefined;
  workflow?: string | undefined;
}

const filter = optionsOf({ ...paging, status: z.enum(STATUSES).optional(), workflow: z.string().optional() });
const cancelling = optionsOf({ as: actor, reason: remark.optional() });
const rollingBack = optionsOf({ as: actor, ...waiting });

export class Runs {
  /** @internal */
  constructor(private readonly store: RunStore) {}

  /** Newest first. */
  async list(options: RunFilter = {}): Promise<RunSummary[]> {
    const { status, workflow, ...page } = parse(filter, options);
    const { keys } = this.store;
    page.after &&= (await resolveRun(this.store, page.after)).runId;
    const runs = await listRuns(
      this.store,
      { key: keys.runs({ status, workflow }), wider: keys.runs(), newestFirst: true },
      page,
    );
    return runs.map(summaryOf);
  }

  async show(id: string): Promise<RunDocument> {
    const { runId } = await resolveRun(this.store, id);
    const ctx = await view(this.store, runId);
    const run = runDocument(ctx);
    for (const task of await queuedTasks(this.store, ctx.run)) {
      const { step, queue } = task;
      const isLimited = await awaitsAdmission(this.store, runId, task);
      run.waiting_for.push(isLimited ? { kind: "limit", step } : { kind: "worker", step, queue, reason: null });
    }
    return run;
  }

  /** A call to an agent, made inside a workflow or outside any. */
  async showCall(id: string): Promise<CallDocument> {
    const { runId, number } = await resolveRun(this.store, id, CALL);
    const calls = callsOf(await view(this.store, runId));
    const matching = calls.filter(({ call_id }) => number === null || call_id.endsWith(`_${number}`));
    return theOnly(matching, CALL, id);
  }

  /** A way to wait for a run that was started elsewhere. */
  async handle(id: string): Promise<RunHandle> {
    return handleOf(this.store, (await resolveRun(this.store, id)).runId, false);
  }

  async trace(id: string): Promise<TraceDocument[]> {
    const { runId } = await resolveRun(this.store, id);
    return traceDocuments(await readTrace(this.store, runId));
  }

  /** Calls back with the trace so far whenever it has grown, from `from` on, and resolves when the run has ended. */
  async watch(
    id: string,
    onProgress: (trace: TraceDocument[], from: number) => void,
    options: WatchOptions = {},
  ): Promise<RunDocument> {
    return watch(this.store, (await resolveRun(this.store, id)).runId, onProgress, options);
  }

  /** A new run from the step that failed. It reuses the outputs that still stand, and no approval. */
  async retry(id: string, options: Acting = {}): Promise<RunHandle> {
    const { as } = parse(acting, options);
    const { runId, created } = await retryRun(this.store, (await resolveRun(this.store, id)).runId, as);
    return handleOf(this.store, runId, created);
  }

  /** Writes the run's files under `.agent/` in `folder`, and returns their paths. */
  async export(id: string, folder = "."): Promise<string[]> {
    const { exportRun } = await import("../store/runs/artifacts.js");
    return exportRun(this.store, (await resolveRun(this.store, id)).runId, folder);
  }

  /** Returns once the cancellation is stored. The run is `compensating` while anything is being undone. */
  async cancel(id: string, options: Acting & { reason?: string | undefined } = {}): Promise<RunDocument> {
    const { as, reason } = parse(cancelling, options);
    const { runId } = await resolveRun(this.store, id);
    await update(this.store, runId, (ctx) => cancel(ctx, as, reason ?? null), { durable: true });
    return runDocument(await view(this.store, runId));
  }

  /** Undoes what an ended run left standing, and returns when that is done or needs a person. */
  async rollback(id: string, options: Acting & WaitOptions = {}): Promise<RunDocument> {
    const { as, signal } = parse(rollingBack, options);
    const { runId } = await resolveRun(this.store, id);
    await update(this.store, runId, (ctx) => rollBackRun(ctx, as), { durable: true });
    return until(this.store, runId, ({ tasks }) => tasks.length === 0, runDocument, signal);
  }
}
