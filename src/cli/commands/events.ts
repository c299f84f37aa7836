import type { Command } from "commander";
import type { EventOptions } from "../../client/events.js";
import type { SentEvent } from "../../operations/events/send.js";
import { define } from "../command.js";
import { inertJson } from "../terminal.js";

type Flags = EventOptions & { data?: unknown };

export function addEventCommands(program: Command): void {
  const events = program.command("events").description("Send events to waiting steps and to triggers.");

  define(events, "send <type>", "Send an event.")
    .examples(`events send parcel.arrived --data '{"order": "A-1"}' --as warehouse`)
    .json("data")
    .option("--id <key>", "an id that was sent in the last 24 hours is dropped")
    .actor("the sender, for accept_from")
    .option("--source-kind <kind>", "for source_kind (default: api)")
    .answer((client, type: string, { data, ...rest }: Flags) => client.events.send(type, data, rest), renderSent);
}

function renderSent({ event_id, outcome, run_ids }: SentEvent): string {
  const fate = {
    delivered: `was delivered to ${run_ids.join(", ")}`,
    kept: "is kept for 24 hours: no run waits for it yet",
    duplicate: "was dropped: that id has been sent in the last 24 hours",
  };
  return `Event ${inertJson(event_id)} ${fate[outcome]}.`;
}
