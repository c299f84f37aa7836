// How a robot is expected to behave: it stays in its zone, and the zone sets the pace of its battery.
import { z } from "zod";
import { findRobot, minutesBetween, robot, type Robot } from "./world.js";

const LOW_BATTERY = 20;
const BATTERY_TOLERANCE = 5;
const BATTERY_PER_HOUR = new Map([
  ["charger", 60],
  ["cold-store", -30],
]);
const USUAL_BATTERY_PER_HOUR = -12;

export const drift = z.object({ robot, kind: z.enum(["unknown_robot", "zone", "battery"]), detail: z.string() });
export type Drift = z.output<typeof drift>;

export function batteryPerHourIn(zone: string): number {
  return BATTERY_PER_HOUR.get(zone) ?? USUAL_BATTERY_PER_HOUR;
}

export function isLow({ battery }: Robot): boolean {
  return battery < LOW_BATTERY;
}

export function conditionOf(reading: Robot): Robot["condition"] {
  if (batteryPerHourIn(reading.zone) > 0) return "charging";
  return isLow(reading) ? "low" : "working";
}

export function advance({ id, zone, battery, at }: Robot, minutes: number): Robot {
  const unbounded = Math.round(battery + (batteryPerHourIn(zone) * minutes) / 60);
  const then = new Date(Date.parse(at) + minutes * 60_000).toISOString();
  return { id, zone, battery: Math.min(Math.max(unbounded, 0), 100), at: then };
}

/** What each known robot should have reported, at the time when it did report. */
export function expectedOf(known: Robot[], observed: Robot[]): Robot[] {
  return known.map((last) => advance(last, minutesBetween(last.at, findRobot(observed, last.id)?.at ?? last.at)));
}

export function driftBetween(expected: Robot[], observed: Robot[]): Drift[] {
  return observed.flatMap((robot) => driftOf(robot, findRobot(expected, robot.id)) ?? []);
}

function driftOf(robot: Robot, expected: Robot | undefined): Drift | null {
  const { id, zone, battery } = robot;
  if (!expected) return { robot, kind: "unknown_robot", detail: `${id} is new to the twin` };
  if (zone !== expected.zone) return { robot, kind: "zone", detail: `${id} is in ${zone}, not ${expected.zone}` };
  if (Math.abs(battery - expected.battery) <= BATTERY_TOLERANCE) return null;
  return { robot, kind: "battery", detail: `${id} has ${battery}% battery, not ${expected.battery}%` };
}
