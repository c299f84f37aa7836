// Changes the twin, checks the change, and takes it back.
import { setTimeout as sleep } from "node:timers/promises";
import { defineCapability, StepError } from "invoq";
import { z } from "zod";
import { calculation } from "./calculation.js";
import { corrections } from "./deciding.js";
import { drift, driftBetween, expectedOf } from "./dynamics.js";
import { pathOf, readTwin, twin, writeTwin } from "./twin-file.js";
import { newestOfEach, robots, worldId } from "./world.js";

/** invoq keeps this with the run, so no two runs share a snapshot. */
const snapshot = z.object({ world_id: worldId, twin: twin.nullable() });

export default [
  defineCapability({
    id: "checkpoint",
    domain: "twin",
    input: z.object({ scope: worldId }),
    output: snapshot,
    run: ({ scope }) => ({ world_id: scope, twin: readTwin(scope) }),
  }),

  defineCapability({
    id: "mutate",
    domain: "twin",
    input: z.object({
      target: worldId,
      checkpoint_id: z.string(),
      operation: z.object({ corrections, baseline: robots, known_changes: z.array(z.string()).nullable() }),
    }),
    run({ target, checkpoint_id, operation }) {
      const changes = readTwin(target)?.changes ?? [];
      // The checkpoint predates the other run's change, so restoring it would wipe that out.
      if (changes.at(-1) !== operation.known_changes?.at(-1)) {
        throw new StepError("another run changed the twin after the checkpoint; sync again", {
          retry: false,
          acted: false,
        });
      }
      const entities = newestOfEach([...operation.baseline, ...operation.corrections.map(({ set }) => set)]);
      writeTwin(target, { changes: [...changes, checkpoint_id], entities });
      return { success: true, new_state: { entities }, evidence_anchors: [`file:${pathOf(target)}`] };
    },
  }),

  defineCapability({
    id: "execute",
    domain: "twin",
    input: z.object({
      environment: z.object({
        world_id: worldId,
        observed: robots,
        soak_seconds: z.number().min(0).max(3600).nullable(),
      }),
    }),
    async run({ environment: { world_id, observed, soak_seconds } }, { signal }) {
      await sleep((soak_seconds ?? 0) * 1000, undefined, { signal });
      const drifts = driftBetween(expectedOf(readTwin(world_id)?.entities ?? [], observed), observed);
      return { result: drifts, exit_code: drifts.length === 0 ? 0 : 1 };
    },
  }),

  calculation("verify", "twin", z.object({ target: z.array(drift) }), ({ target }) => ({
    passed: target.length === 0,
    violations: target.map(({ detail }) => detail),
  })),

  defineCapability({
    id: "rollback",
    domain: "twin",
    input: z.object({ checkpoint_id: z.string(), snapshot }),
    run({ checkpoint_id, snapshot }) {
      const { world_id, twin } = snapshot;
      const changes = readTwin(world_id)?.changes ?? [];
      // A change that is not listed was never made, or has been taken back already.
      if (changes.at(-1) === checkpoint_id) writeTwin(world_id, twin);
      else if (changes.includes(checkpoint_id)) {
        throw new StepError(`another run has since changed ${pathOf(world_id)}`, { retry: false });
      }
      return { restored: true };
    },
  }),
];
