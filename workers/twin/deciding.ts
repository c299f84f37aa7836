// From drift to a plan that the policy allows.
import { defineCapability } from "invoq";
import { z } from "zod";
import { calculation } from "./calculation.js";
import { advance, drift, driftBetween, isLow } from "./dynamics.js";
import { anchorsOf, findRobot, idsOf, robot, robots, world } from "./world.js";

const DEFAULT_MAX_CHANGES = 3;

export const corrections = z.array(z.object({ set: robot, because: z.string() }));

const policy = z.discriminatedUnion("name", [
  z.object({ name: z.literal("change_policy"), max_changes: z.int().min(0).nullable() }),
  z.object({ name: z.literal("least_privilege"), zones: z.array(z.string()).nullable() }),
]);

function allows(rule: z.output<typeof policy>, plan: z.output<typeof corrections>): boolean {
  switch (rule.name) {
    case "change_policy":
      return plan.length <= (rule.max_changes ?? DEFAULT_MAX_CHANGES);
    case "least_privilege":
      return plan.every(({ set }) => rule.zones?.includes(set.zone) ?? true);
  }
}

export default [
  calculation("compare", "twin", z.object({ options: z.tuple([world, world]) }), ({ options: [before, after] }) => ({
    ranking: after.entities
      .flatMap(({ id, battery }) => {
        const earlier = findRobot(before.entities, id);
        return earlier ? [{ robot: id, battery_change: battery - earlier.battery }] : [];
      })
      .sort((a, b) => a.battery_change - b.battery_change),
  })),

  calculation(
    "detect",
    "twin.drift",
    z.object({ data: z.object({ expected: robots, observed: robots }) }),
    ({ data }) => {
      const matches = driftBetween(data.expected, data.observed);
      return { detected: matches.length > 0, matches, evidence_anchors: anchorsOf(matches.map(({ robot }) => robot)) };
    },
  ),

  calculation(
    "measure",
    "twin.risk",
    z.object({ target: z.object({ drifts: z.array(drift), fleet: robots }) }),
    ({ target: { drifts, fleet } }) => {
      const value = drifts.length / fleet.length;
      // A robot that is new to the twin may be behaving perfectly well.
      const certain = drifts.filter(({ kind }) => kind !== "unknown_robot");
      return { value, uncertainty: { lower: certain.length / fleet.length, upper: value } };
    },
  ),

  calculation("predict", "twin", z.object({ conditions: z.object({ fleet: robots }) }), ({ conditions: { fleet } }) => {
    const low = fleet.map((robot) => advance(robot, 60)).filter(isLow);
    return { prediction: idsOf(low), probability: low.length / fleet.length };
  }),

  calculation("plan", "twin", z.object({ context: z.array(drift) }), ({ context }) => ({
    steps: context.map(({ robot, detail }) => ({ set: robot, because: detail })),
  })),

  defineCapability({
    id: "constrain",
    domain: "twin",
    input: z.object({ target: corrections, constraints: z.array(policy) }),
    run({ target, constraints }) {
      const violations = constraints.filter((rule) => !allows(rule, target)).map(({ name }) => name);
      return { compliant: violations.length === 0, violations };
    },
  }),

  calculation(
    "explain",
    "twin.sync",
    z.object({
      conclusion: z.object({ plan: corrections, violations: z.array(z.string()), verified: z.boolean().nullable() }),
    }),
    ({ conclusion: { plan, violations, verified } }) => {
      if (plan.length === 0) return { explanation: "No drift: the twin was left as it was." };
      const found = `Drift: ${plan.map(({ because }) => because).join("; ")}.`;
      if (violations.length > 0) return { explanation: `${found} Blocked by ${violations.join(" and ")}.` };
      return { explanation: `${found} The correction ${verified ? "passed its checks" : "failed, and was undone"}.` };
    },
  ),
];
