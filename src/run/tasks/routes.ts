// Who serves a step, according to the catalog version that the run is on.
import { inputsOf, type At } from "../../engine/machine.js";
import { mayAct } from "../../engine/program.js";
import { providerFor } from "../../language/providers.js";
import { member } from "../../util/json.js";
import type { AgentRoute, Provider } from "../catalog.js";
import type { Host } from "../context.js";
import type { Duty, WorkTask } from "../run.js";
import { earliest, taskFor } from "./tasks.js";

export function providerOf({ edition }: Host, capability: string, domain: string | null): Provider | undefined {
  return providerFor(edition.catalog.providers, capability, domain);
}

export function delegateOf({ edition }: Host, at: At): AgentRoute | undefined {
  return edition.catalog.agents.find(({ id }) => id === member(inputsOf(at), "agent"));
}

export function isIdempotent(host: Host, at: At): boolean {
  const { capability, domain } = at.step;
  return (capability === "delegate" ? delegateOf(host, at) : providerOf(host, capability, domain))?.idempotent ?? false;
}

/**
 * The number in the step's idempotency key. Retries share one, unless the step is an effect that is not idempotent:
 * what that did has been undone, and its far end must not take the retry for a repeat.
 */
export function keyNumberOf(host: Host, at: At): number {
  const { pending } = at.pass;
  const acts = mayAct(at.step);
  const shared = pending?.kind === "InvokeCapability" && (!acts || isIdempotent(host, at));
  return shared ? pending.key : (pending?.id ?? 0);
}

export function addWork(
  host: Host,
  at: At,
  duty: Duty,
  { queue, inline }: { queue: string; inline?: boolean },
): WorkTask {
  const deadline = earliest(at.pass.deadline, host.run.deadline);
  const task: WorkTask = { kind: "work", ...taskFor(host, at), duty, queue, deadline };
  if (inline) task.inline = true;
  host.run.tasks.push(task);
  return task;
}
