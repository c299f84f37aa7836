// What follows from a world state, and how far it can be trusted.
import { z } from "zod";
import { calculation } from "./calculation.js";
import { advance, batteryPerHourIn, expectedOf, isLow } from "./dynamics.js";
import { fleetEvent } from "./events.js";
import { anchorsOf, idsOf, minutesBetween, robots, world } from "./world.js";

export default [
  calculation(
    "transition",
    "twin",
    z.object({ from_state: world, to_state: world.optional() }),
    ({ from_state: { entities }, to_state }) => {
      const zones = new Set(entities.map(({ zone }) => zone));
      return {
        rules: [...zones].map((zone) => ({ zone, battery_per_hour: batteryPerHourIn(zone) })),
        effects: to_state ? expectedOf(entities, to_state.entities) : entities.map((robot) => advance(robot, 60)),
      };
    },
  ),

  calculation("attribute", "twin", z.object({ effect: robots }), ({ effect }) => ({
    causes: effect.filter(isLow).map(({ id, zone }) => ({ robot: id, zone, battery_per_hour: batteryPerHourIn(zone) })),
  })),

  calculation(
    "measure",
    "twin.uncertainty",
    z.object({ target: world.required({ as_of: true }) }),
    ({ target: { as_of, entities } }) => {
      const ages = entities.map(({ at }) => minutesBetween(at, as_of));
      const value = ages.reduce((sum, age) => sum + age, 0) / ages.length;
      return { value, unit: "minutes", uncertainty: { lower: Math.min(...ages), upper: Math.max(...ages) } };
    },
  ),

  calculation(
    "ground",
    "twin",
    z.object({ sources: z.tuple([robots, z.array(fleetEvent)]) }),
    ({ sources: [fleet, events] }) => {
      const backed = fleet.filter((robot) =>
        events.some((event) => event.id === robot.event && event.robot === robot.id),
      );
      const gaps = idsOf(fleet.filter((robot) => !backed.includes(robot)));
      return { grounded: gaps.length === 0, gaps, evidence_anchors: anchorsOf(backed) };
    },
  ),

  calculation("simulate", "twin", z.object({ scenario: world, steps: z.int().positive() }), ({ scenario, steps }) => ({
    outcomes: Array.from({ length: steps }, (_, index) => {
      const hour = index + 1;
      return { hour, low: idsOf(scenario.entities.map((robot) => advance(robot, hour * 60)).filter(isLow)) };
    }),
  })),

  calculation(
    "explain",
    "twin.model",
    z.object({
      conclusion: z.object({
        fleet: robots,
        grounded: z.boolean(),
        outcomes: z.array(z.object({ hour: z.int(), low: z.array(z.string()) })),
      }),
    }),
    ({ conclusion: { fleet, grounded, outcomes } }) => {
      const zones = new Set(fleet.map(({ zone }) => zone));
      const trouble = outcomes.find(({ low }) => low.length > 0);
      const sentences = [
        `${fleet.length} robots in ${zones.size} zones, ${grounded ? "all" : "not all"} backed by an event.`,
        trouble ? `Low on battery by hour ${trouble.hour}: ${trouble.low.join(", ")}.` : "No battery runs low.",
      ];
      return { explanation: sentences.join(" ") };
    },
  ),
];
