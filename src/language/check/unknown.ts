import { closest, misspells } from "../../util/suggest.js";
import { flagMeantBy } from "../safeguards.js";
import { step, workflow } from "../shapes.js";
import type { Site } from "./site.js";

/** invoq's own fields and where they go. */
const OWN_FIELDS = Object.entries({ workflow, step }).flatMap(([home, { shape }]) =>
  Object.keys(shape).flatMap((name) => (name.startsWith("x-") ? { name, home } : [])),
);

/** These are ignored as surely in the wrong block as in the wrong spelling. */
const APPROVAL_FIELDS = new Map([
  ["requires_approval", "on a step"],
  ["approval", "on a step"],
  ["approver", 'in "approval"'],
  ["when_unattended", 'in "approval"'],
  ["recheck", 'in "approval"'],
  ["min_approvers", 'in "approver"'],
]);

/** Without one of these, a step would run with fewer safeguards than its author meant. */
const SAFETY_FIELDS = new Set([
  ...APPROVAL_FIELDS.keys(),
  ...["risk", "mutation", "requires_checkpoint", "condition", "skip_if_false", "timeout", "wait", "delay", "handler"],
  ...["gates", "when", "phase", "failure_modes", "on_error", "role", "shows", "expires", "compare", "on_change"],
  ...["quorum", "blocking_values", "min_full", "forbidden_inputs", "require_fresh_context", "require_read_only"],
  ...["require_model_families", "correlate", "source_kind", "accept_from", "fresh_context", "read_only", "attendance"],
  ...["key", "concurrency"],
]);

/** Reports a member of a block that is none of the `known` ones. Other vendors' `x-` members pass, as notes do. */
export function reportUnknown(member: Site, known: string[]): void {
  const { key } = member;
  const nearest = closest(key, known);
  const ownField = OWN_FIELDS.find(({ name }) => misspells(key, name) && name.slice("x-".length) !== nearest);
  const misplaced = APPROVAL_FIELDS.get(key);
  const isNote = key.startsWith("x-") && member.value !== true && !APPROVAL_FIELDS.has(key.slice("x-".length));
  const misspeltSafeguard = nearest !== undefined && SAFETY_FIELDS.has(nearest) ? nearest : undefined;
  const flag = isNote ? undefined : flagMeantBy(key);
  const ignored = `"${key}" is not a field here, and is ignored.`;

  if (ownField) {
    const { name, home } = ownField;
    const fix = name === key ? `It belongs on a ${home}.` : `Did you mean "${name}"?`;
    member.report("W604", ignored, fix, { near_miss: name });
  } else if (misplaced) {
    member.report("W604", ignored, `It belongs ${misplaced}.`, { near_miss: key });
  } else if (flag) {
    const fix = known.includes(flag) ? `Did you mean "${flag}"?` : `"${flag}" belongs on a step.`;
    member.report("W604", ignored, nearest === undefined ? fix : `Did you mean "${nearest}"?`, {
      near_miss: misspeltSafeguard ?? flag,
    });
  } else if (!key.startsWith("x-")) {
    reportStray(member, ignored, nearest, `Remove it, or name it "x-${key}" to keep it as a note.`);
  }
}

/**
 * Reports a safety flag that has slipped in among a step's data, and says whether it was one.
 * @param closed Its capability takes no such input. Otherwise `approved: true` may well be data.
 */
export function reportMisplacedFlag(member: Site, closed: boolean): boolean {
  const { key, value } = member;
  const flag = flagMeantBy(key);
  if (!flag || value !== true || !(closed || misspells(key, flag))) return false;
  member.report("W604", `"${key}" is only data here.`, `"${flag}" belongs on a step.`, { near_miss: flag });
  return true;
}

/** A W604 that names the `nearest` known spelling, and is marked if that is a safety field. */
export function reportStray(member: Site, message: string, nearest: string | undefined, otherwise: string): void {
  if (nearest === undefined) return member.report("W604", message, otherwise);
  member.report(
    "W604",
    message,
    `Did you mean "${nearest}"?`,
    SAFETY_FIELDS.has(nearest) ? { near_miss: nearest } : {},
  );
}
