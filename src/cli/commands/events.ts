import type { Command } from "commander";
import type { EventOptions } from "../../client/events.js";
import type { SentEvent } from "../../operations/events/send.js";
import { answer, define, readJson } from "../command.js";
import { inertJson } from "../terminal.js";

export function addEventCommands(program: Command): void {
  const events = program.command("events").description("Send events to waiting steps and to triggers.");

  define(events, "send <type>", "Send an event.", `events send parcel.arrived --data '{"order": "A-1"}' --as warehouse`)
    .option("--data <json>", "JSON, @FILE, or - for standard input")
    .option("--id <key>", "an id that was sent in the last 24 hours is dropped")
    .option("--as <name>", "the sender, for accept_from (default: the system user)")
    .option("--source-kind <kind>", "for source_kind (default: api)")
    .action((type: string, { data, ...options }: EventOptions & { data?: string }) => {
      const json = readJson("--data", data);
      return answer((client) => client.events.send(type, json, options), renderSent);
    });
}

function renderSent({ event_id, outcome, run_ids }: SentEvent): string {
  const fate = {
    delivered: `was delivered to ${run_ids.join(", ")}`,
    kept: "is kept for 24 hours: no run waits for it yet",
    duplicate: "was dropped: that id has been sent in the last 24 hours",
  };
  return `Event ${inertJson(event_id)} ${fate[outcome]}.`;
}
