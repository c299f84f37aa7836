// Gathers how the items of an `x-for-each` ended.
import type { Failure } from "../../engine/faults.js";
import { resultOf } from "../../engine/scope.js";
import { ROOT_FRAME } from "../../engine/state.js";
import type { Json } from "../../util/json.js";
import { toJson } from "../../util/values.js";
import type { RunContext } from "../context.js";
import { errorOf } from "../documents/run.js";
import type { ItemCounts } from "../tasks/task.js";
import type { Joined } from "./for-each.js";

export class ItemResults implements Joined {
  items: Json[] | null = [];
  firstFailure: Joined["firstFailure"] = null;
  mayStay = true;
  private bytes = 0;

  constructor(readonly counts: ItemCounts) {}

  /** In the items' order. Needs the whole record. */
  add(ctx: RunContext): void {
    const { id, item, error, status } = ctx.run;
    if (item?.acted && !item.mayStay) this.mayStay = false;
    // An item that was cancelled because another had failed is no cause.
    if (status !== "completed" && (status !== "cancelled" || this.counts.failed === 0)) {
      this.firstFailure ??= { index: item?.index ?? 0, runId: id, error: error ?? endedWithoutError(ctx) };
    }
    if (!this.items) return;
    const outcome = outcomeOf(ctx);
    this.bytes += Buffer.byteLength(JSON.stringify(outcome));
    if (this.bytes > ctx.machine.program.maxValueBytes) this.items = null;
    else this.items.push(outcome);
  }
}

function endedWithoutError({ run: { status, engine } }: RunContext): Failure {
  const place = { workflow: engine.workflow, step: null, storeAs: null };
  return { code: "R402", message: `it ended ${status}`, reason: status, ...place };
}

function outcomeOf({ run, cells, catalogVersion }: RunContext): Json {
  const { status } = run;
  const error = run.error && errorOf(run.error);
  const result = resultOf(cells, catalogVersion.program.get(run.engine.workflow), ROOT_FRAME, status === "completed");
  return { status, result, error: toJson(error, "error", Infinity) };
}
