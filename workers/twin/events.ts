// Stands in for a fleet's event stream: one sample file, whatever the domain.
import { readFile } from "node:fs/promises";
import { z } from "zod";
import type { Robot } from "./world.js";

export const fleetEvent = z.object({
  id: z.string(),
  at: z.iso.datetime(),
  type: z.enum(["check_in", "heartbeat", "zone_entered", "battery_low"]),
  robot: z.string(),
  zone: z.string(),
  charge: z.number().min(0).max(1),
});
export type FleetEvent = z.output<typeof fleetEvent>;

export const EVENTS_ANCHOR = "file:workers/twin/events.jsonl";

export async function readEvents(): Promise<FleetEvent[]> {
  const text = await readFile(new URL("events.jsonl", import.meta.url), "utf8");
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) => fleetEvent.parse(JSON.parse(line)));
}

/** Every robot checks in as its shift starts. */
export async function readCheckIns(): Promise<FleetEvent[]> {
  return (await readEvents()).filter(({ type }) => type === "check_in");
}

export function readingOf({ id, at, robot, zone, charge }: FleetEvent): Robot {
  return { id: robot, zone, battery: Math.round(charge * 100), at, event: id };
}
