// Counts the verdicts of reviewing agents.
import type { Quorum } from "../language/model.js";
import { resolveReference } from "../language/resolve.js";
import { equal, member, type Json, type JsonObject } from "../util/json.js";
import { note, storeOutput, type At } from "./machine.js";
import { scopeOf } from "./scope.js";
import { stepInputs, stepKey, stores } from "./state.js";
import { fail, succeed } from "./step.js";

interface Reviewer {
  storeAs: string;
  agent: Json;
  effective: Json;
}

interface Vote {
  voter: string;
  value: Json;
  full: boolean;
  family: Json;
}

function includes(values: Json[], value: Json): boolean {
  return values.some((known) => equal(known, value));
}

export function countQuorum(at: At, quorum: Quorum): void {
  const { votes, remarks } = collectVotes(at, quorum);
  const passes = votes.filter(({ value }) => includes(quorum.passValues, value));
  const blocks = votes.filter(({ value }) => includes(quorum.blockingValues, value)).length;
  const fullPasses = passes.filter(({ full }) => full).length;
  const unmet = [
    blocks > 0 && `${blocks} of the verdicts block`,
    passes.length < quorum.minPass && `${passes.length} of the ${quorum.minPass} passes needed`,
    fullPasses < quorum.minFull && `${fullPasses} of the ${quorum.minFull} full passes needed`,
    ...quorum.requireModelFamilies.map(
      (required) => !votes.some(({ family }) => family === required) && `no verdict from model family ${required}`,
    ),
  ].filter((text) => text !== false);

  const tally = {
    passes: passes.length,
    blocks,
    abstains: votes.length - passes.length - blocks,
    full_passes: fullPasses,
    voters: votes.map(({ voter }) => voter).sort(),
  };
  const violations = [...remarks, ...unmet.map((text) => ({ quorum: text }))];
  const output = { compliant: unmet.length === 0, violations, tally, evidence_anchors: [] };
  note(at, "quorum", { tally });
  if (output.compliant) return succeed(at, output);
  storeOutput(at, output);
  fail(at, { code: "F504", message: `the quorum was not met: ${unmet.join("; ")}`, reason: "quorum" });
}

function reviewersOf({ machine, frame }: At, quorum: Quorum): Reviewer[] {
  return quorum.reviewers.flatMap((index) => {
    const output = stores.find(machine.cells, stepKey(frame.id, index));
    if (!output) return [];
    const agent = member(stepInputs.find(machine.cells, stepKey(frame.id, index)), "agent") ?? member(output, "agent");
    return [{ storeAs: machine.planOf(frame).step(index).storeAs, agent, effective: member(output, "effective") }];
  });
}

function collectVotes(at: At, quorum: Quorum): { votes: Vote[]; remarks: JsonObject[] } {
  const reviewers = reviewersOf(at, quorum);
  const pinnedTo = resolveReference(quorum.pinnedTo, scopeOf(at));
  const votes: Vote[] = [];
  const remarks: JsonObject[] = [];

  const read = (verdict: Json, store: string): Vote | string => {
    const voter = member(verdict, "reviewer_id");
    const value = member(verdict, "value");
    const author = reviewers.find(({ storeAs }) => storeAs === store);
    const reviewer = author ?? reviewers.find(({ agent }) => agent === voter);
    if (typeof voter !== "string" || reviewer?.agent !== voter) return "it does not come from the reviewer it names";
    if (!equal(member(verdict, "pinned"), pinnedTo)) return "it is pinned to something else";
    if (!includes(quorum.vocabulary, value)) return "its value is not in the vocabulary";
    const had = (property: string): boolean => member(reviewer.effective, property) === true;
    if (quorum.requireFreshContext && !had("fresh_context")) return "its reviewer had no fresh context";
    if (quorum.requireReadOnly && !had("read_only")) return "its reviewer was not read-only";
    if (votes.some((earlier) => earlier.voter === voter)) return "its reviewer has voted already";
    const full = member(verdict, "scope") === "full";
    return { voter, value, full, family: member(reviewer.effective, "model_family") };
  };

  for (const reference of quorum.verdicts) {
    const found = resolveReference(reference, scopeOf(at));
    for (const verdict of Array.isArray(found) ? found : found === null ? [] : [found]) {
      const vote = read(verdict, reference.root);
      const about = { reviewer_id: member(verdict, "reviewer_id") };
      if (typeof vote === "string") {
        remarks.push({ ...about, ignored: vote });
        continue;
      }
      votes.push(vote);
      if (!includes(["full", "delta", null], member(verdict, "scope"))) {
        remarks.push({ ...about, note: "its scope is unknown, and counts as delta" });
      }
    }
  }
  return { votes, remarks };
}
