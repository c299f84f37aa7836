// Reads an approval's source again, by running the step that produced it once more with the same inputs.
import { answer } from "../../engine/answer.js";
import type { At } from "../../engine/machine.js";
import { scopeOf } from "../../engine/scope.js";
import { stepInputs, stepKey } from "../../engine/state.js";
import type { Step } from "../../language/model.js";
import { resolveReference } from "../../language/resolve.js";
import type { Json, JsonObject } from "../../util/json.js";
import { providerOf, type RunContext } from "../context.js";
import { addWork } from "../tasks/work.js";

export function sourceStepOf({ machine, frame, step }: At): Step | undefined {
  const root = step.approval?.recheck?.source.root;
  return root === undefined ? undefined : machine.planOf(frame).producerOf(root);
}

export function sourceInputsOf({ cells }: RunContext, at: At, source: Step): JsonObject | undefined {
  return stepInputs.find(cells, stepKey(at.frame.id, source.index));
}

export function recheck(ctx: RunContext, at: At): void {
  const source = sourceStepOf(at);
  // An input, or the store of a step that was skipped, cannot have changed.
  if (!source || !sourceInputsOf(ctx, at, source)) return answerRecheck(at);
  const provider = providerOf(ctx, source.capability, source.domain);
  if (provider && !source.mutation && !source.approval && !source.wait && !source.quorum) {
    addWork(ctx, at, "recheck", provider);
    return;
  }
  const message = `step '${source.storeAs}' cannot be run again just to read it`;
  answer(at, { kind: "Error", code: "R402", message });
}

/** @param fresh The source step's new output. */
export function answerRecheck(at: At, fresh?: Json): void {
  const source = at.step.approval?.recheck?.source;
  const value = source ? resolveReference(source, fresh === undefined ? scopeOf(at) : () => fresh) : null;
  answer(at, { kind: "Current", value, output: fresh });
}
