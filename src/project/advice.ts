// What would keep an effect from being undone for nothing. A project runs without it, so only `validate` says so.
import type { Registered } from "../agents/registry.js";
import { isEffect, NEVER_COMPENSATED } from "../engine/program.js";
import { diagnose, type Diagnostic } from "../language/diagnostic.js";
import type { Workflow } from "../language/model.js";
import { canAct } from "../language/ontology.js";
import { providerFor } from "../language/providers.js";
import type { Handlers } from "./handler-list.js";

const code = "INVOQ_UNRECONCILED_EFFECT";

export function adviceOn(workflows: Workflow[], { capabilities }: Handlers, agents: Registered[]): Diagnostic[] {
  const steps = workflows.flatMap(({ steps }) => steps.filter(isEffect));
  const ofSteps = new Set(steps.map(({ capability, domain }) => providerFor(capabilities, capability, domain)));
  const handlers = capabilities
    .filter(
      (handler) => ofSteps.has(handler) || (canAct(handler.id, handler.mutation) && !NEVER_COMPENSATED.has(handler.id)),
    )
    .filter(({ run, reconcile, idempotent }) => run && !reconcile && !idempotent);
  const entries = agents
    .map(({ entry }) => entry)
    .filter(({ read_only, idempotent, status_endpoint }) => !read_only && !idempotent && !status_endpoint);
  return [
    ...about(
      handlers,
      "If a worker is lost during one of these effects, or it times out, it may be undone though it has succeeded, or need a person",
      "Give each a reconcile, which finds out whether it happened, or idempotent: true if it is safe to repeat.",
    ),
    ...about(
      entries,
      "If a call to one of these agents loses its worker or its connection, it fails and is undone even if it has succeeded",
      "Give each a status_endpoint, which says whether a call happened, or idempotent: true if it is safe to repeat.",
    ),
  ];
}

function about(all: { id: string }[], risk: string, fix: string): Diagnostic[] {
  const names = new Set(all.map(({ id }) => `"${id}"`));
  return names.size === 0 ? [] : [diagnose({ code, message: `${risk}: ${[...names].join(", ")}.`, fix }, {})];
}
