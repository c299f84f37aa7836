// A run's status, and what people are told when it parks or ends.
import { ROOT_FRAME, type Ending, type Failure } from "../engine/state.js";
import { hasNews } from "./approvals/approvals.js";
import type { Host } from "./context.js";
import { summaryOf } from "./documents/run.js";
import { hasActed, isFanBusy } from "./for-each/for-each.js";
import { post } from "./inbox.js";
import { isOver } from "./lifecycle.js";
import { undoFailure } from "./rollback/awaited-undos.js";
import { effects, nameOf, standingIn, type Effect } from "./rollback/effects.js";
import { inProgress, isSettling } from "./rollback/undo.js";
import type { Run, RunStatus } from "./run.js";
import { hasItemTurn, releasePlaces } from "./semaphores.js";

export function conclude(host: Host): void {
  const { run } = host;
  const { ending } = run.engine;
  const undoing = inProgress(host).length > 0 || isSettling(run);
  if (run.endedAt === null) {
    if (ending && isOver(run) && !undoing) end(host, ending);
    else carryOn(host, undoing);
  }
  if (run.item !== undefined || run.tickets.length > 0) releasePlaces(host, undoing);
  if (run.endedAt !== null && run.untold && !undoing) tellWhatStands(host);
}

function carryOn(host: Host, undoing: boolean): void {
  const { run } = host;
  const working = run.tasks.some((task) =>
    task.kind === "fan" ? isFanBusy(task) : task.kind === "work" && task.unserved === undefined,
  );
  if (run.startedAt === null) run.status = "pending";
  else if (undoing) run.status = "compensating";
  else if (working) run.status = "running";
  else run.status = run.engine.ending ? "deferred" : "waiting";

  const asks =
    run.approvals.some(({ status }) => status === "pending") ||
    run.tasks.some((task) => task.kind === "fan" && task.tally.parked > 0);
  const parked = asks && !undoing && !working && (hasItemTurn(run) || !hasNews(run));
  // One decision can lead straight to the next question, which is news too.
  const asksAnew = host.notices.some(({ type }) => type === "approval.requested");
  if (parked && (!run.parked || asksAnew)) host.notices.push({ type: "run.parked", ...summaryOf(run) });
  run.parked = parked;
}

function end(host: Host, ending: Ending): void {
  const { run } = host;
  const failure = ending.outcome === "failed" ? ending.failure : ending.cause;
  const [stuck] = run.undoing.stuck;
  const hidesStuckUndo = stuck !== undefined && failure?.code !== "F503" && ending.outcome !== "completed";
  run.error = hidesStuckUndo ? stuckFailure(host, stuck, failure) : failure;
  run.status = hidesStuckUndo ? "failed" : statusOf(ending);
  run.parked = false;
  run.endedAt = host.now;
  if (run.item) run.item.acted = hasActed(host);
  host.machine.note("run_closed", ROOT_FRAME, null, { status: run.status });
  host.notices.push({ type: "run.ended", ...summaryOf(run) });
}

function statusOf(ending: Ending): RunStatus {
  return ending.outcome === "failed" && ending.failure.code === "R408" ? "cancelled" : ending.outcome;
}

function stuckFailure(host: Host, number: number, cause: Failure | null): Failure {
  const { step, path } = effects.get(host.cells, number);
  const place = { workflow: path.at(-1) ?? host.run.engine.workflow, step: null, storeAs: step };
  return {
    code: "F503",
    message: undoFailure(host, number),
    reason: "rollback_failed",
    ...place,
    ...(cause && { cause }),
  };
}

/** Nothing stays half done in silence. In a run that completed, only what was meant to be undone counts as that. */
function tellWhatStands(host: Host): void {
  const { run, cells } = host;
  const { queue, used } = run.undoing;
  // What waits behind a failed undo may yet turn out to have no undo of its own.
  run.untold = queue.length > 0;
  if (run.status === "completed" && !used) return;
  const left = standingIn(host, "/").filter(({ number, told, handling, rollback }) => {
    if (told || (rollback?.announced && queue.includes(number))) return false;
    return rollback !== null || (run.status !== "completed" && !handling);
  });
  if (left.length === 0) return;
  for (const { number } of left) effects.update(cells, number, { told: true });
  const names = left
    .slice(0, 20)
    .map((effect) => `${nameOf(effect)}${effect.outcome === "succeeded" ? "" : " (outcome unknown)"}`);
  const message = `Run ${run.id} of '${run.engine.workflow}' ended ${run.status} with effects standing (${left.length}): ${names.join(", ")}. ${adviceOn(run, left)}.`;
  post(host, { kind: "alert", severity: "error", source: "run", message, needs_person: true });
}

function adviceOn({ id, undoing }: Run, left: Effect[]): string {
  const undoable = left.filter(({ undo }) => undo);
  if (undoable.some(({ rollback }) => !rollback)) return `"invoq runs rollback ${id}" undoes what can be undone`;
  return undoable.some(({ number }) => undoing.queue.includes(number))
    ? `Undoing goes on once the failed undo is retried or resolved ("invoq rollbacks list")`
    : "There is no way to undo this automatically";
}
