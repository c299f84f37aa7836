import { own } from "../util/json.js";
import { CAPABILITIES } from "./capabilities.js";

/** For each capability, those at the other end of its incoming edges. */
type Edges = ReadonlyMap<string, readonly string[]>;

const edges = (table: Record<string, string[]>): Edges => new Map(Object.entries(table));

/** All of these must run earlier. */
export const REQUIRED = edges({ mutate: ["checkpoint"], send: ["checkpoint"], rollback: ["checkpoint"] });

/** One of these should run earlier. */
export const RECOMMENDED = edges({
  execute: ["constrain"],
  mutate: ["constrain"],
  send: ["constrain"],
  ground: ["observe", "detect", "predict", "attribute", "explain", "retrieve", "search"],
});

/** Each of these must run earlier, if the workflow has it at all. */
export const PREDECESSORS = edges({
  detect: ["observe"],
  classify: ["detect"],
  attribute: ["detect"],
  transform: ["retrieve"],
  compare: ["search"],
  simulate: ["state"],
  generate: ["constrain"],
  execute: ["plan", "constrain"],
  mutate: ["checkpoint", "plan", "constrain"],
  send: ["checkpoint", "constrain"],
  verify: ["execute", "mutate", "send"],
  audit: ["verify"],
});

/** Pairs that must not run at the same time. */
export const CONFLICTS = [
  ["rollback", "mutate"],
  ["rollback", "persist"],
] as const;

export function isStandard(id: string): boolean {
  return Object.hasOwn(CAPABILITIES, id);
}

/** `execute` runs any code, though the standard does not call it a mutation. */
export function canAct(id: string, declaresMutation = false): boolean {
  return declaresMutation || id === "execute" || own(CAPABILITIES, id)?.mutation === true;
}

/** Whether a chain of `precedes` edges leads from `earlier` to `later`. */
export function precedes(earlier: string, later: string): boolean {
  return PREDECESSORS.get(later)?.some((direct) => direct === earlier || precedes(earlier, direct)) ?? false;
}
