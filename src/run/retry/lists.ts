// A retry's `x-for-each` goes on with the list of the run before. Items are matched by their position.
import type { Fault } from "../../engine/faults.js";
import { withDefaults } from "../../engine/inputs.js";
import type { At } from "../../engine/machine.js";
import type { Program } from "../../engine/program.js";
import { routeOf } from "../../engine/routes.js";
import { digest } from "../../util/digest.js";
import type { JsonObject } from "../../util/json.js";
import type { RunContext } from "../context.js";
import { adoptEffects, resumableLists, type ResumableList } from "./carried-over.js";

export type Resumed = Omit<ResumableList, "acted">;

/** What an item is asked to do. */
export function termsOfItem(program: Program, workflow: string, input: JsonObject): string {
  const plan = program.find(workflow);
  return digest([workflow, plan ? withDefaults(plan.workflow, input) : input]).slice(0, 16);
}

/**
 * What the list resumes, if anything. A fault if it must not start, since an item that has acted is no longer in its place
 * and might act twice.
 * @param termsAt Null past the end of the list.
 */
export function takeOverList(
  ctx: RunContext,
  at: At,
  termsAt: (index: number) => string | null,
): Resumed | Fault | undefined {
  const { run, cells, machine } = ctx;
  const route = routeOf(at);
  const before = run.retryOf && resumableLists.find(cells, route);
  if (!before) return undefined;
  const { acted, ...resumed } = before;
  const [moved] = acted.find(([index, terms]) => terms !== termsAt(index)) ?? [];
  if (moved !== undefined) {
    const message = `its item ${moved} differs from that of the run before, which has acted; to retry with these items, cancel the run and undo the others with "invoq runs rollback ${run.id}"`;
    return { code: "R402", message, reason: "refused" };
  }
  resumableLists.delete(cells, route);
  machine.reused.push({ route, trail: at.pass.trail, frame: at.frame.id, call: at.pass.call && at.pass.step });
  // Now, so that they are undone after the items that resume them.
  adoptEffects(ctx);
  return resumed;
}
