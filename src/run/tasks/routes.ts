// Who serves a step, according to the catalog version that the run is on.
import { inputsOf, type At } from "../../engine/machine.js";
import { mayAct } from "../../engine/program.js";
import { providerFor } from "../../language/providers.js";
import { member } from "../../util/json.js";
import type { AgentRoute, Provider } from "../catalog.js";
import type { RunContext } from "../context.js";
import type { Duty, WorkTask } from "../run.js";
import { earliest, taskFor } from "./tasks.js";

export function providerOf(
  { catalogVersion }: RunContext,
  capability: string,
  domain: string | null,
): Provider | undefined {
  return providerFor(catalogVersion.catalog.providers, capability, domain);
}

export function delegateOf({ catalogVersion }: RunContext, at: At): AgentRoute | undefined {
  return catalogVersion.catalog.agents.find(({ id }) => id === member(inputsOf(at), "agent"));
}

export function isIdempotent(ctx: RunContext, at: At): boolean {
  const { capability, domain } = at.step;
  return (capability === "delegate" ? delegateOf(ctx, at) : providerOf(ctx, capability, domain))?.idempotent ?? false;
}

/**
 * The number in the step's idempotency key. Retries share one, unless the step is an effect that is not idempotent:
 * what that did has been undone, and its far end must not take the retry for a repeat.
 */
export function keyNumberOf(ctx: RunContext, at: At): number {
  const { pending } = at.pass;
  const acts = mayAct(at.step);
  const shared = pending?.kind === "InvokeCapability" && (!acts || isIdempotent(ctx, at));
  return shared ? pending.key : (pending?.id ?? 0);
}

export function addWork(
  ctx: RunContext,
  at: At,
  duty: Duty,
  { queue, inline }: { queue: string; inline?: boolean },
): WorkTask {
  const deadline = earliest(at.pass.deadline, ctx.run.deadline);
  const task: WorkTask = { kind: "work", ...taskFor(ctx, at), duty, queue, deadline };
  if (inline) task.inline = true;
  ctx.run.tasks.push(task);
  return task;
}
