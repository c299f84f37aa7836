// The commit that makes a run.
import { Cells } from "../../engine/cells.js";
import type { CatalogVersion } from "../../run/catalog.js";
import { RunContext } from "../../run/context.js";
import { createRun, type Invocation } from "../../run/invocation.js";
import { recordOf } from "../../store/record/write.js";
import type { Commit, RunStore } from "../../store/run-store.js";
import { jobsFor } from "../jobs/dispatch.js";
import { NOTHING, writesOf } from "./writes.js";

export function newContext(
  { clock }: RunStore,
  id: string,
  invocation: Invocation,
  catalogVersion: CatalogVersion,
): RunContext {
  const cells = new Cells(new Map(), true);
  return new RunContext(createRun(id, invocation, cells, clock.now()), cells, catalogVersion, 0);
}

export function creation(store: RunStore, ctx: RunContext, along?: Commit): Commit {
  const { revision, writes } = recordOf(store, ctx);
  writes.push(...writesOf(store, ctx, NOTHING), ...(along?.writes ?? []));
  return { revision, guards: along?.guards, writes, jobs: jobsFor(ctx, NOTHING, {}) };
}
