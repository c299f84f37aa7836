// A run's attempts for people: a heading for each, and what it was given and gave.
import type { StepDocument } from "../run/documents/steps.js";
import { fields, indent, inert, paint, paintStatus, place, shortJson, span } from "./terminal.js";

export function renderSteps(steps: StepDocument[]): string {
  return steps.map(renderStep).join("\n\n") || "No step has started.";
}

function renderStep(step: StepDocument): string {
  const { path, pass, attempt, status, reused, own_ms, waited_ms, input, output, error, note, effects } = step;
  const facts = [
    pass === 0 ? "from the run before" : pass > 1 && `pass ${pass}`,
    attempt > 1 && `attempt ${attempt}`,
    reused ? "reused" : own_ms !== null && status !== "skipped" && `took ${span(own_ms)}`,
    waited_ms && `waited ${span(waited_ms)}`,
  ];
  const heading = [paint("bold", place(path, step.step)), paintStatus(status), facts.filter(Boolean).join(", ")];
  const details = fields([
    ["Input", input && shortJson(input)],
    ["Output", output !== null && shortJson(output)],
    ["Error", error && inert(`${error.code}: ${error.message}`)],
    ["Why", note && inert(note)],
    ...effects.map(({ status, rollback_status, attempts }): [string, string] => [
      "Effect",
      paintStatus(status) +
        (rollback_status === "failed" ? inert(`; its undo failed: ${attempts.at(-1)?.error ?? ""}`) : ""),
    ]),
  ]);
  return [heading.join("  ").trimEnd(), details && indent(details)].filter(Boolean).join("\n");
}
