import { offerForCall, offerForRollback } from "../executors/agent.js";
import type { Offer } from "../executors/executor.js";
import { offerForCompensation, offerForMandate, offerForStep } from "../executors/handler.js";
import type { Project } from "../project/project.js";
import type { Assignment } from "../run/tasks/assignments.js";

/** Whether, and on which terms, these handlers and agents would carry out the assignment. */
export function offerFor(
  { handlers, agents }: Pick<Project, "handlers" | "agents">,
  assignment: Assignment,
  now: number,
): Offer {
  switch (assignment.kind) {
    case "handler":
      return offerForStep(handlers, assignment);
    case "mandate":
      return offerForMandate(handlers, assignment);
    case "agent":
      return offerForCall(agents, assignment, now);
    case "undo":
      return assignment.effect.agent === null
        ? offerForCompensation(handlers, assignment, now)
        : offerForRollback(agents, assignment, now);
  }
}
