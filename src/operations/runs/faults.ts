// Tells people of a run that invoq itself cannot move on. Any transition may be what fails, so this makes none.
import { Cells } from "../../engine/cells.js";
import { NO_CATALOG } from "../../run/catalog.js";
import { RunContext } from "../../run/context.js";
import { alert } from "../../run/inbox.js";
import { findHead } from "../../store/record/read.js";
import { headOf } from "../../store/record/snapshot.js";
import { recordOf } from "../../store/record/write.js";
import type { RunStore } from "../../store/run-store.js";
import { messageWrites } from "./writes.js";

/** Once for a job. If another commit gets in first, the job's next failure tries again. */
export async function alertOfFault(
  store: RunStore,
  runId: string,
  { step, task = null }: { step?: string | undefined; task?: number | null },
  why: string,
): Promise<void> {
  const { clock } = store;
  const snapshot = await findHead(store, runId);
  if (!snapshot) return;
  const run = headOf(snapshot);
  if (run.faulted === (task ?? 0)) return;
  run.faulted = task ?? 0;
  const ctx = new RunContext(run, new Cells(new Map(), false), NO_CATALOG, clock.now());
  const stuck = `Run ${runId} of '${run.engine.workflow}' is stuck${step ? ` at '${step}'` : ""} on an error inside invoq`;
  const message = `${stuck}: ${why}. It is tried again at least once a minute.`;
  const cause = ["fault", run.engine.workflow, step ?? null];
  alert(ctx, { severity: "critical", source: "run", message, needs_person: true }, cause, { task });
  const { revision, writes } = recordOf(store, ctx, snapshot);
  await store.commit({ revision, writes: [...writes, ...messageWrites(store, ctx)] });
}
