import { callExecutor, agentUndoExecutor } from "../executors/agent.js";
import type { Selection } from "../executors/executor.js";
import { compensateExecutor, mandateExecutor, stepExecutor } from "../executors/handler.js";
import type { Project } from "../project/project.js";
import type { Assignment } from "../run/tasks/assignments.js";

/** Whether, and on which terms, these handlers and agents would carry out the assignment. */
export function selectExecutor(
  { handlers, agents }: Pick<Project, "handlers" | "agents">,
  assignment: Assignment,
  now: number,
): Selection {
  switch (assignment.kind) {
    case "handler":
      return stepExecutor(handlers, assignment);
    case "mandate":
      return mandateExecutor(handlers, assignment);
    case "agent":
      return callExecutor(agents, assignment, now);
    case "undo":
      return assignment.effect.agent === null
        ? compensateExecutor(handlers, assignment, now)
        : agentUndoExecutor(agents, assignment, now);
  }
}
