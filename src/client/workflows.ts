import type { Input, Overlap, Risk, Trigger } from "../language/model.js";
import type { CatalogVersion } from "../run/catalog.js";
import type { Duration } from "../util/options.js";

/** As the catalog has it. `attendance` is null when it is not declared. */
export type TriggerDocument = { attendance: "attended" | "unattended" | null } & (
  | { kind: "manual" | "invoke" }
  | { kind: "schedule"; schedule: ({ cron: string; timezone: string } | { every: Duration }) & { overlap: Overlap } }
  | { kind: "event"; event: { event_type: string; delivers_to: string; source_kind: string | null } }
);

export interface WorkflowDocument {
  name: string;
  catalog_version: string;
  goal: string;
  risk: Risk;
  inputs: Input[];
  /** Each step's `store_as`. */
  steps: string[];
  triggers: TriggerDocument[];
}

export function workflowsOf({ version, catalog }: CatalogVersion): WorkflowDocument[] {
  return catalog.workflows.map(({ name, goal, risk, inputs, steps, triggers }) => ({
    name,
    catalog_version: version ?? "",
    goal,
    risk,
    inputs,
    steps: steps.map(({ storeAs }) => storeAs),
    triggers: triggers.map(triggerDocument),
  }));
}

function triggerDocument(trigger: Trigger): TriggerDocument {
  const { attendance } = trigger;
  switch (trigger.kind) {
    case "schedule": {
      const { kind, schedule, overlap } = trigger;
      const times = "cron" in schedule ? schedule : { every: `${schedule.everyMs}ms` };
      return { kind, attendance, schedule: { ...times, overlap } };
    }
    case "event": {
      const { kind, eventType, deliversTo, sourceKind } = trigger;
      return { kind, attendance, event: { event_type: eventType, delivers_to: deliversTo, source_kind: sourceKind } };
    }
    default:
      return { kind: trigger.kind, attendance };
  }
}
