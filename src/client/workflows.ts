import { InvoqError } from "../errors.js";
import type { Input, Overlap, Risk, Trigger } from "../language/model.js";
import { currentCatalog } from "../operations/admin/catalogs.js";
import { readPaused, setPaused } from "../operations/admin/pauses.js";
import { hasRuns } from "../operations/lists/counts.js";
import type { CatalogVersion } from "../run/catalog.js";
import type { RunStore } from "../store/run-store.js";
import { name, parse, type Duration } from "../util/options.js";
import { hint } from "../util/suggest.js";
import { acting, type Acting } from "./shapes.js";

/** As the catalog has it. `attendance` is null when it is not declared. */
export type TriggerDocument = { attendance: "attended" | "unattended" | null } & (
  | { kind: "manual" | "invoke" }
  | { kind: "schedule"; schedule: ({ cron: string; timezone: string } | { every: Duration }) & { overlap: Overlap } }
  | { kind: "event"; event: { event_type: string; delivers_to: string; source_kind: string | null } }
);

export interface WorkflowDocument {
  name: string;
  catalog_version: string;
  paused: boolean;
  goal: string;
  risk: Risk;
  inputs: Input[];
  /** Each step's `store_as`. */
  steps: string[];
  triggers: TriggerDocument[];
}

export function workflowDocuments({ version, catalog }: CatalogVersion, paused: string[]): WorkflowDocument[] {
  return catalog.workflows.map(({ name, goal, risk, inputs, steps, triggers }) => ({
    name,
    catalog_version: version ?? "",
    paused: paused.includes(name),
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

export interface Pause {
  workflow: string;
  paused: boolean;
}

export async function pause(store: RunStore, given: string, paused: boolean, options: Acting): Promise<Pause> {
  const workflow = parse(name, given, "workflow");
  const { as } = parse(acting, options);
  await store.checkFormat();
  const { version, program } = await currentCatalog(store);
  // Runs may still be on a version that had it.
  const isKnown =
    program.names.includes(workflow) ||
    (await readPaused(store)).includes(workflow) ||
    (await hasRuns(store, workflow));
  if (version !== null && !isKnown)
    throw new InvoqError(
      "not_found",
      `there is no workflow '${workflow}'; ${hint(workflow, program.names, "there are")}`,
    );
  await setPaused(store, workflow, paused, as);
  return { workflow, paused };
}
