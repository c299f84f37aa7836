import { TurnRefused } from "../executors/executor.js";
import { safeMessageOf } from "../util/thrown.js";

/** Calls a function of the agent's definition. What goes wrong there is a bug, which suspends the run. No model hears of it. */
export async function asAuthors<Result>(what: string, act: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await act();
  } catch (error) {
    throw new TurnRefused("invalid_workflow", `${what} has failed: ${safeMessageOf(error)}`, true);
  }
}
