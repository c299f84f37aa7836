import type { Step } from "../../model.js";
import { OPEN_CONTRACT } from "../../types/contracts.js";
import { fileOf } from "../../types/expand.js";
import type { Context, HostKnowledge } from "../context.js";
import { compileBindings } from "../references/bindings.js";
import { compileCondition } from "../references/condition.js";
import { StepScope } from "../references/scope.js";
import type { Site } from "../site.js";
import { expandSchema } from "../workflows/inputs.js";
import type { Draft } from "../workflows/outline.js";
import { compileApproval } from "./approval.js";
import { compileFailureMode } from "./failure-modes.js";
import { compileGates } from "./gates.js";
import { compileForEach } from "./own-fields.js";
import { compileQuorum } from "./quorum.js";
import { effectiveFlags } from "./safety.js";
import { compileTiming } from "./timing.js";

const DOMAIN = /^[a-z0-9][a-z0-9_]*(?:\.[a-z0-9][a-z0-9_]*)*$/;

export function compileStep(draft: Draft, context: Context): Step {
  const { block, index, capability, domain, storeAs, handler, parallelGroup, contract } = draft;
  const { features, routes, host } = context;
  features.needs(block.at("handler"), "recovery@1");
  features.needs(block.at("after_deferral"), "approval@1");
  checkDomain(draft);
  checkJoin(draft);
  checkFiles(draft, context);

  const scope = new StepScope(draft, context);
  const { requiresApproval, ...flags } = effectiveFlags(draft);
  const workflowId = block.get("workflow_id") ?? null;
  const step: Step = {
    index,
    capability,
    domain,
    storeAs,
    handler,
    parallelGroup,
    ...flags,
    purpose: block.get("purpose") ?? "",
    workflowId: capability === "invoke" ? workflowId : null,
    forEach: compileForEach(block.at("x-for-each"), scope),
    requiredOutputs: contract.requiredOutputs,
    condition: compileCondition(block.at("condition"), scope.before, features),
    skipIfFalse: block.get("skip_if_false") ?? true,
    bindings: compileBindings(scope),
    gates: compileGates(block.at("gates"), scope),
    failureModes: routes.of(draft).map((route) => compileFailureMode(route, scope)),
    approval: compileApproval(block.at("approval"), requiresApproval, scope),
    afterDeferral: block.get("after_deferral") ?? "defer",
    ...compileTiming(scope),
    quorum: compileQuorum(block.at("quorum"), scope),
    ...(block.get("x-on-error") && { continueOnError: true }),
    // Last, when the scope has seen every reference.
    reads: [...scope.reads].sort(),
  };

  if (host && contract !== OPEN_CONTRACT) checkWithHost(step, block.at("capability"), host);
  return step;
}

function checkWithHost(step: Step, site: Site, host: HostKnowledge): void {
  const unserved = host.serves?.(step);
  if (unserved) {
    const fix = "Add a handler or an agent that serves it, or take its queue.";
    site.report("INVOQ_UNSERVED_STEP", `Nothing can run this step: ${unserved}.`, fix);
  }
  if (host.wastesUndo?.(step)) {
    const message = `"${step.capability}" has a compensate, but this step is no effect: it is never undone, and may run twice.`;
    site.report("INVOQ_UNUSED_COMPENSATE", message, "Remove its compensate.");
  }
}

function checkDomain({ block, domain }: Draft): void {
  if (domain === null || DOMAIN.test(domain)) return;
  const fix = 'Use lowercase letters, digits and "_", with dots between the parts.';
  block.at("domain").report("W620", `The domain "${domain}" is not in the usual form.`, fix);
}

function checkJoin({ block, parallelGroup }: Draft): void {
  const join = block.at("join");
  if (!join.present) return;
  if (parallelGroup === null) {
    join.report("W618", '"join" has no effect outside a parallel group.', 'Remove it, or add "parallel_group".');
  } else if (join.value !== "all_complete") {
    join.report("W618", "A group always waits for all of its members.", 'Write "join: all_complete", or remove it.');
  }
}

function checkFiles({ block }: Draft, { files }: Context): void {
  const exists = (name: string, site: Site): boolean => {
    const found = files.find(name);
    const fix = "Name a file inside the catalog folder, or in schemas/ beside it.";
    if (typeof found === "string") site.report("S301", `Cannot use "${site.key}": ${found}.`, fix);
    return typeof found !== "string";
  };

  const mapping = block.get("mapping_ref");
  if (mapping !== undefined) exists(mapping, block.at("mapping_ref"));
  const ref = block.get("output_conforms_to");
  const site = block.at("output_conforms_to");
  if (ref !== undefined && exists(fileOf(ref), site)) expandSchema(site, { $ref: ref }, files);
}
