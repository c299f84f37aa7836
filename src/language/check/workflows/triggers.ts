import { parseDuration } from "../../../util/duration.js";
import { didYouMean } from "../../../util/suggest.js";
import type { Overlap, Schedule, Trigger } from "../../model.js";
import { requiredInputs } from "../../schemas/plain-schema.js";
import { isTimeZone, parseCron } from "../../syntax/cron.js";
import { expectAbsent, expectPresent, readBlock } from "../block.js";
import type { Context } from "../context.js";
import type { Site } from "../site.js";
import * as shapes from "../../shapes.js";

const EVENT_SCHEMA = "event_schema.yaml#/event";

export function readTriggers(site: Site, context: Context): Trigger[] {
  context.features.needs(site, "triggers@1");
  return site.items().flatMap((item) => readTrigger(item, context) ?? []);
}

/** By the standard's defaults. */
export function startsUnattended({ kind, attendance }: Trigger): boolean {
  return kind !== "invoke" && (attendance ? attendance === "unattended" : kind !== "manual");
}

function readTrigger(site: Site, context: Context): Trigger | null {
  const trigger = readBlock(site, shapes.trigger);
  if (!trigger) return null;
  const attendance = trigger.get("attendance") ?? null;
  const kind = trigger.get("kind");
  if (!kind) return null;

  for (const block of ["schedule", "event"] as const) {
    if (block === kind) expectPresent(trigger.at(block), `is required by a trigger of kind ${kind}`);
    else expectAbsent(trigger.at(block), `does not belong to a trigger of kind ${kind}`);
  }
  if (kind === "schedule") {
    checkRequiredInputs(trigger.at("kind"), context, null);
    return { kind, attendance, ...readSchedule(trigger.at(kind)) };
  }
  if (kind !== "event") return { kind, attendance };
  const event = readEvent(trigger.at(kind), context);
  if (context.inputs.has(event.deliversTo)) checkRequiredInputs(trigger.at("kind"), context, event.deliversTo);
  return { kind, attendance, ...event };
}

/** @param given The one input that the trigger gives its run. */
function checkRequiredInputs(site: Site, { inputs }: Context, given: string | null): void {
  for (const name of requiredInputs(Array.from(inputs.values(), ({ input }) => input))) {
    if (name === given) continue;
    const message = `This trigger does not give the required input "${name}", so every run that it starts will fail.`;
    site.report("INVOQ_UNSUPPLIED_INPUT", message, `Give "${name}" a default, or make it optional.`);
  }
}

function readSchedule(site: Site): { schedule: Schedule; overlap: Overlap } {
  const block = readBlock(site, shapes.schedule);
  if (block && block.at("cron").present === block.at("every").present) {
    site.report("S303", 'A schedule has exactly one of "cron" and "every".', 'Write cron: "0 6 * * *", or every: 1h.');
  }

  const timezone = block?.get("timezone") ?? "UTC";
  if (!isTimeZone(timezone)) {
    const fix = didYouMean(timezone, Intl.supportedValuesOf("timeZone"), "Use a name such as Europe/Lisbon, or UTC.");
    site.at("timezone").report("S303", `"${timezone}" is not an IANA time zone.`, fix);
  }

  const everyMs = parseDuration(block?.get("every") ?? "") ?? 0;
  const cron = block?.get("cron");
  return {
    schedule: cron === undefined ? { everyMs } : { cron: checkCron(cron, site.at("cron")), timezone },
    overlap: block?.get("overlap") ?? "skip",
  };
}

function checkCron(text: string, site: Site): string {
  const parsed = parseCron(text);
  if ("cron" in parsed) return parsed.cron;
  const fix = 'Write minute, hour, day, month and weekday, as in "30 6 * * MON-FRI".';
  site.report("S303", `"${text}" is not a cron expression that can fire: ${parsed.error}.`, fix);
  return text;
}

function readEvent(
  site: Site,
  { inputs, code }: Context,
): { eventType: string; deliversTo: string; sourceKind: string | null } {
  const event = readBlock(site, shapes.event);
  const deliversTo = event?.get("delivers_to");
  const holdsEvent = (name: string): boolean =>
    code ? code.openInputs || inputs.has(name) : inputs.get(name)?.ref?.endsWith(EVENT_SCHEMA) === true;
  if (deliversTo !== undefined && !holdsEvent(deliversTo)) {
    const declare = `Declare the input "${deliversTo}"${code ? "" : ` with "ref: schemas/${EVENT_SCHEMA}"`}.`;
    const fix = inputs.has(deliversTo) ? declare : didYouMean(deliversTo, inputs.keys(), declare);
    site.at("delivers_to").report("V107", `"${deliversTo}" is not an input that holds an event.`, fix);
  }
  return {
    eventType: event?.get("event_type") ?? "",
    deliversTo: deliversTo ?? "",
    sourceKind: event?.get("source_kind") ?? null,
  };
}
