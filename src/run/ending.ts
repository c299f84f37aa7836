// A run's status, and what people are told when it parks or ends.
import { ROOT_FRAME, type Ending, type Failure } from "../engine/state.js";
import { hasNews } from "./approvals/approvals.js";
import type { RunContext } from "./context.js";
import { summaryOf } from "./documents/run.js";
import { hasActed, isForEachBusy } from "./for-each/for-each.js";
import { post } from "./inbox.js";
import { isOver } from "./lifecycle.js";
import { undoFailure } from "./rollback/awaited-undos.js";
import { effects, nameOf, standingIn, type Effect } from "./rollback/effects.js";
import { inProgress, isSettling } from "./rollback/undo.js";
import type { Run, RunStatus } from "./run.js";
import { hasItemSlot, releaseSlots } from "./semaphores.js";

export function conclude(ctx: RunContext): void {
  const { run } = ctx;
  const { ending } = run.engine;
  const undoing = inProgress(ctx).length > 0 || isSettling(run);
  if (run.endedAt === null) {
    if (ending && isOver(run) && !undoing) end(ctx, ending);
    else carryOn(ctx, undoing);
  }
  if (run.item !== undefined || run.tickets.length > 0) releaseSlots(ctx, undoing);
  if (run.endedAt !== null && run.untold && !undoing) tellWhatStands(ctx);
}

function carryOn(ctx: RunContext, undoing: boolean): void {
  const { run } = ctx;
  const working = run.tasks.some((task) =>
    task.kind === "fan" ? isForEachBusy(task) : task.kind === "work" && task.unserved === undefined,
  );
  if (run.startedAt === null) run.status = "pending";
  else if (undoing) run.status = "compensating";
  else if (working) run.status = "running";
  else run.status = run.engine.ending ? "deferred" : "waiting";

  const asks =
    run.approvals.some(({ status }) => status === "pending") ||
    run.tasks.some((task) => task.kind === "fan" && task.tally.parked > 0);
  const parked = asks && !undoing && !working && (hasItemSlot(run) || !hasNews(run));
  // One decision can lead straight to the next question, which is news too.
  const asksAnew = ctx.notices.some(({ type }) => type === "approval.requested");
  if (parked && (!run.parked || asksAnew)) ctx.notices.push({ type: "run.parked", ...summaryOf(run) });
  run.parked = parked;
}

function end(ctx: RunContext, ending: Ending): void {
  const { run } = ctx;
  const failure = ending.outcome === "failed" ? ending.failure : ending.cause;
  const [stuck] = run.undoing.stuck;
  const hidesStuckUndo = stuck !== undefined && failure?.code !== "F503" && ending.outcome !== "completed";
  run.error = hidesStuckUndo ? stuckFailure(ctx, stuck, failure) : failure;
  run.status = hidesStuckUndo ? "failed" : statusOf(ending);
  run.parked = false;
  run.endedAt = ctx.now;
  if (run.item) run.item.acted = hasActed(ctx);
  ctx.machine.note("run_closed", ROOT_FRAME, null, { status: run.status });
  ctx.notices.push({ type: "run.ended", ...summaryOf(run) });
}

function statusOf(ending: Ending): RunStatus {
  return ending.outcome === "failed" && ending.failure.code === "R408" ? "cancelled" : ending.outcome;
}

function stuckFailure(ctx: RunContext, number: number, cause: Failure | null): Failure {
  const { step, path } = effects.get(ctx.cells, number);
  const place = { workflow: path.at(-1) ?? ctx.run.engine.workflow, step: null, storeAs: step };
  return {
    code: "F503",
    message: undoFailure(ctx, number),
    reason: "rollback_failed",
    ...place,
    ...(cause && { cause }),
  };
}

/** Nothing stays half done in silence. In a run that completed, only what was meant to be undone counts as that. */
function tellWhatStands(ctx: RunContext): void {
  const { run, cells } = ctx;
  const { queue, used } = run.undoing;
  // What waits behind a failed undo may yet turn out to have no undo of its own.
  run.untold = queue.length > 0;
  if (run.status === "completed" && !used) return;
  const left = standingIn(ctx, "/").filter(({ number, told, handling, rollback }) => {
    if (told || (rollback?.announced && queue.includes(number))) return false;
    return rollback !== null || (run.status !== "completed" && !handling);
  });
  if (left.length === 0) return;
  for (const { number } of left) effects.update(cells, number, { told: true });
  const names = left
    .slice(0, 20)
    .map((effect) => `${nameOf(effect)}${effect.outcome === "succeeded" ? "" : " (outcome unknown)"}`);
  const message = `Run ${run.id} of '${run.engine.workflow}' ended ${run.status} with effects standing (${left.length}): ${names.join(", ")}. ${adviceOn(run, left)}.`;
  post(ctx, { kind: "alert", severity: "error", source: "run", message, needs_person: true });
}

function adviceOn({ id, undoing }: Run, left: Effect[]): string {
  const undoable = left.filter(({ undo }) => undo);
  if (undoable.some(({ rollback }) => !rollback)) return `"invoq runs rollback ${id}" undoes what can be undone`;
  return undoable.some(({ number }) => undoing.queue.includes(number))
    ? `Undoing goes on once the failed undo is retried or resolved ("invoq rollbacks list")`
    : "There is no way to undo this automatically";
}
