// What the twin knows of the warehouse: the latest reading of each robot.
import { createHash } from "node:crypto";
import { z } from "zod";

export const robot = z.object({
  id: z.string(),
  zone: z.string(),
  /** In percent. */
  battery: z.number().min(0).max(100),
  at: z.iso.datetime(),
  /** The id of the event that reported this. */
  event: z.string().optional(),
  condition: z.enum(["working", "charging", "low"]).optional(),
});
export type Robot = z.output<typeof robot>;

export const robots = z.array(robot);

export const world = z.object({
  world_id: z.string().optional(),
  /** Events up to this time are accounted for. */
  as_of: z.iso.datetime().optional(),
  entities: robots.default([]),
});
export type World = z.output<typeof world>;

/** It names a file, so it holds nothing that a path could be made of. */
export const worldId = z.string().regex(/^[a-z0-9-]+$/);

/** The hash keeps apart domains that read alike once their case, accents and punctuation are gone. */
export function worldIdOf(domain: string): string {
  const words = domain.toLowerCase().match(/[a-z0-9]+/g) ?? ["world"];
  return `${words.join("-").slice(0, 40)}-${createHash("sha256").update(domain).digest("hex").slice(0, 8)}`;
}

export function minutesBetween(earlier: string, later: string): number {
  return (Date.parse(later) - Date.parse(earlier)) / 60_000;
}

export function oldestFirst(readings: Robot[]): Robot[] {
  return readings.toSorted((a, b) => minutesBetween(b.at, a.at));
}

/** Of two readings with the same time, the one listed later wins. */
export function newestOfEach(readings: Robot[]): Robot[] {
  const newest = new Map(oldestFirst(readings).map((reading) => [reading.id, reading]));
  return [...newest.values()].sort((a, b) => a.id.localeCompare(b.id));
}

export function findRobot(fleet: Robot[], id: string): Robot | undefined {
  return fleet.find((candidate) => candidate.id === id);
}

export function idsOf(fleet: Robot[]): string[] {
  return fleet.map(({ id }) => id);
}

export function anchorsOf(fleet: Robot[]): string[] {
  return fleet.flatMap(({ event }) => (event ? [`event:${event}`] : []));
}
