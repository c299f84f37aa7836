import { isObject } from "../../../util/json.js";
import type { FailureMode } from "../../model.js";
import { compileCondition } from "../references/condition.js";
import type { StepScope } from "../references/scope.js";
import { compileTemplate, mapTemplate } from "../references/template.js";
import type { Route } from "./routes.js";

export function compileFailureMode({ mode, destination }: Route, scope: StepScope): FailureMode {
  const { features } = scope.context;
  features.since11(mode.at("when"), 'The "when" of a failure mode');
  features.since11(mode.at("on_error"), '"on_error"');
  const onError = [mode.get("on_error") ?? []].flat();
  if (onError.includes("F505")) features.since12(mode.at("on_error"), "The code F505");
  warnIfUntriggered(mode, onError, scope);

  const injected = mode.at("recovery").at("inject_context");
  const inject = mapTemplate(injected, (member) => compileTemplate(member, scope.after).template);
  return {
    condition: mode.get("condition") ?? "",
    action: mode.get("action") ?? "stop",
    when: compileCondition(mode.at("when"), scope.after, features),
    onError,
    recovery: destination?.kind === "loop" ? { ...destination, inject } : destination,
  };
}

function warnIfUntriggered(mode: Route["mode"], onError: string[], { step }: StepScope): void {
  if (mode.at("when").present) return;
  if (!mode.at("on_error").present && isObject(mode.at("recovery").value)) {
    const message = 'This failure mode never fires: its "condition" is only prose.';
    mode.site.report("W609", message, 'Add "on_error" with error codes, or "when" with an expression.');
  }
  const watched = step.block.at("wait").at("liveness").present;
  if (!watched && onError.length > 0 && onError.every((code) => code === "R406")) {
    const message = "This failure mode never fires: only a wait that watches liveness raises R406.";
    mode.at("on_error").report("W609", message, 'Add "liveness" to the wait, or list another code.');
  }
}
