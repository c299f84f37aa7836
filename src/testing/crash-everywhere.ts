// Runs a workflow once for each point at which its worker could be lost.
import type { Client } from "../client/client.js";
import { messageOf } from "../errors.js";
import type { RunDocument } from "../run/documents/run.js";
import type { Assignment } from "../run/tasks/assignments.js";
import type { Crash, CrashPlan } from "./crashes.js";

/** A function is asked before each run, and is given the number of that run, from 0. */
export type InputOfEach = object | ((number: number) => object | Promise<object>);

/** Resolves with the number of runs. The last has no crash, and shows that there is no further point. */
export async function crashEverywhere(
  client: Client,
  worker: { crashPlan: CrashPlan },
  { workflow, input, check }: { workflow: string; input: InputOfEach; check: (run: RunDocument) => unknown },
): Promise<number> {
  const scripted = worker.crashPlan;
  try {
    for (let number = 0; ; number++) {
      const crash: Crash = number % 2 === 0 ? "before" : "after";
      const started: Assignment[] = [];
      const point = Math.floor(number / 2);
      worker.crashPlan = (assignment) => (started.push(assignment) === point + 1 ? crash : null);
      try {
        const given: unknown = typeof input === "function" ? await Reflect.apply(input, undefined, [number]) : input;
        await check(await (await client.invoke(workflow, given)).settled());
      } catch (cause) {
        throw new Error(`${describe(crash, started[point])}: ${messageOf(cause)}`, { cause });
      }
      if (started.length <= point) return number + 1;
    }
  } finally {
    worker.crashPlan = scripted;
  }
}

function describe(crash: Crash, lost: Assignment | undefined): string {
  if (!lost) return "With no worker lost";
  const part = lost.kind === "undo" || lost.kind === "reconcile" ? `the ${lost.kind} of ` : "";
  return `With the worker lost just ${crash} ${part}step '${lost.step}'`;
}
