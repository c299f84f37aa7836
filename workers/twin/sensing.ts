// From the fleet's events to a world state.
import { defineCapability } from "invoq";
import { z } from "zod";
import { calculation } from "./calculation.js";
import { conditionOf } from "./dynamics.js";
import { EVENTS_ANCHOR, fleetEvent, readCheckIns, readEvents, readingOf } from "./events.js";
import { readTwin } from "./twin-file.js";
import { anchorsOf, minutesBetween, newestOfEach, oldestFirst, robots, world, worldIdOf } from "./world.js";

export default [
  calculation("retrieve", "twin", z.object({}), async () => ({
    data: await readCheckIns(),
    evidence_anchors: [EVENTS_ANCHOR],
  })),

  calculation("observe", "twin", z.object({}), async () => {
    const readings = (await readCheckIns()).map(readingOf);
    return { observation: { readings }, evidence_anchors: anchorsOf(readings) };
  }),

  defineCapability({
    id: "receive",
    domain: "twin",
    input: z.object({ filter: z.object({ after: z.iso.datetime().nullable() }) }),
    async run({ filter: { after } }) {
      const data = (await readEvents()).filter(({ at }) => after === null || minutesBetween(after, at) > 0);
      return { data, source: "fleet-events", evidence_anchors: [EVENTS_ANCHOR] };
    },
  }),

  calculation(
    "search",
    "twin",
    z.object({ query: z.object({ domain: z.string(), given: z.array(world.nullable()) }) }),
    ({ query: { domain, given } }) => {
      const found = given.find((state) => state !== null) ?? readTwin(worldIdOf(domain));
      return { results: [{ entities: found?.entities ?? [] }] };
    },
  ),

  calculation("transform", "twin", z.object({ input: z.array(fleetEvent) }), ({ input }) => ({
    output: input.map(readingOf),
  })),

  calculation("integrate", "twin", z.object({ sources: z.array(robots) }), ({ sources }) => ({
    merged: { observations: oldestFirst(sources.flat()) },
  })),

  calculation("detect", "twin.entity", z.object({ data: robots }), ({ data }) => ({
    detected: data.length > 0,
    matches: newestOfEach(data),
  })),

  calculation("classify", "twin", z.object({ item: robots }), ({ item }) => ({
    labels: item.map((robot) => ({ ...robot, condition: conditionOf(robot) })),
  })),

  calculation("state", "twin", z.object({ scope: z.string(), observations: robots }), ({ scope, observations }) => {
    const entities = newestOfEach(observations);
    const state = { world_id: worldIdOf(scope), as_of: oldestFirst(entities).at(-1)?.at, entities };
    return { state, entities, evidence_anchors: anchorsOf(entities) };
  }),
];
