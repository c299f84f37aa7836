// Casts a vote, and says what came of it.
import type { Approval } from "../../run/documents/notices.js";
import type { JsonObject } from "../../util/json.js";
import { failureOf, request, sleep, type Request } from "./api.js";
import { Setback, type Attempt } from "./dialog.js";
import type { Child } from "./dom.js";
import { otherValues, withEdit } from "./editing.js";
import { link } from "./parts.js";
import { isSame } from "./values.js";

const CHECK_EVERY_MS = 300;
const CHECKS = 100;

const STEP_OUTCOMES = {
  open: "may now go ahead",
  completed: "is done",
  failed: "then failed",
  stopped: "was then stopped before it had finished",
};

interface Ballot {
  item: Request;
  verb: "approve" | "reject";
  set: JsonObject | undefined;
  by: string;
}

function read(id: string): Promise<Request> {
  return request("GET approvals/:id", { id });
}

export async function cast(ballot: Ballot, { note, tell }: Attempt): Promise<Child | Setback> {
  const { item, verb, set } = ballot;
  const { approval_id: id, digest } = item;
  const body = verb === "approve" ? { digest, note, set } : { digest, reason: note };
  const voted = await request(`POST approvals/:id/${verb}`, { id, body }).catch((error: unknown) => {
    if (failureOf(error).status !== 409) throw error;
    return afterConflict(ballot);
  });
  if (voted instanceof Setback) return voted;
  // The vote has counted, whatever becomes of the reads that follow.
  return outcomeAfter(voted, tell).catch(
    () => `Your ${verb === "approve" ? "approval" : "rejection"} is recorded. What has come of it is not known yet.`,
  );
}

/** It may be with this very vote, whose reply was lost, or with one that the same person has cast on other values. */
async function afterConflict({ item, verb, set, by }: Ballot): Promise<Request | Setback> {
  const own = await read(item.approval_id);
  // Where several must approve, an edit makes a new request.
  const latest = set && own.status === "superseded" && own.asked_again ? await read(own.asked_again) : own;
  const approves = verb === "approve";
  const hasVoted = latest.votes.some((vote) => vote.by === by && (vote.decision === "approved") === approves);
  const meant = set ? withEdit(item, set) : item;
  if (hasVoted && (!approves || isSame(meant.inputs, latest.inputs))) return latest;
  return new Setback([
    set ? "Your change did not count. " : "Your decision came too late, and did not count. ",
    hasVoted && "You had already approved this with other values. ",
    otherValues(meant, latest),
    latest.status !== "pending" && outcomeOf(latest),
  ]);
}

async function outcomeAfter({ approval_id: id }: Approval, tell: Attempt["tell"]): Promise<Child> {
  let latest = await read(id);
  for (let checks = 0; latest.recheck === "pending" && checks < CHECKS; checks++) {
    tell(outcomeOf(latest));
    await sleep(CHECK_EVERY_MS);
    latest = await read(id);
  }
  return outcomeOf(latest);
}

export function outcomeOf({ status, recheck, step_outcome, asked_again, votes, min_approvers }: Request): Child {
  const again = asked_again && [" ", link(`#/approvals/${asked_again}`, "Review the new request")];
  if (recheck === "changed") return ["Nothing was done: what was approved had changed in the meantime.", again];
  if (recheck === "pending") return "Approved. Nothing is done until it has been checked that the facts still hold.";
  if (recheck === "not_done") return "Nothing was done: it was approved, but the facts could not be checked again.";
  return {
    pending: `Your approval is recorded. Nothing is done until it has ${min_approvers - votes.length} more.`,
    approved: `Approved. The step ${STEP_OUTCOMES[step_outcome ?? "open"]}.`,
    rejected: "Rejected. The step does not run.",
    expired: "Nobody decided in time. The step does not run.",
    blocked: "This waits behind another request, so its values are not known yet.",
    superseded: ["Its values have changed, so it can no longer be decided.", again],
    withdrawn: "Its run no longer waits for this.",
  }[status];
}
