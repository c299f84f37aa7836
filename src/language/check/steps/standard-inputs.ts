// Rules for particular inputs of particular standard capabilities.
import { parseDuration } from "../../../util/duration.js";
import { isObject } from "../../../util/json.js";
import { didYouMean, misspells } from "../../../util/suggest.js";
import { expectAbsent, readBlock } from "../block.js";
import type { Context } from "../context.js";
import type { Site } from "../site.js";
import { reportMisplacedFlag } from "../unknown.js";
import { refuseIdentityMember } from "../workflows/features.js";
import { bindingOf, type Draft } from "../workflows/outline.js";
import * as shapes from "../../shapes.js";

const NEWER_INPUTS = new Set(["delegate.continues", "audit.require_record", "persist.scope", "recall.scope"]);
const IDENTITY_INPUTS = ["sender_check", "accept_trust_classes", "always_ask_trust_classes"];
const DELEGATION_INPUTS = ["fresh_context", "model_family", "role", "read_only"];
const CONSTRAINTS = ["capabilities", "on_fail"];
const MEMORY_SCOPES = ["run", "session", "user", "project", "global"];

/** Whether version 1.2 added this input. */
export function isNewerInput(capability: string, name: string): boolean {
  return NEWER_INPUTS.has(`${capability}.${name}`);
}

export function checkStandardInputs(step: Draft, context: Context): void {
  const is = (...capabilities: string[]): boolean => capabilities.includes(step.capability);
  if (is("delegate")) checkDelegate(step, context);
  if (is("delegate", "receive", "synchronize")) checkSenders(step, context);
  if (is("invoke")) checkInvokeOptions(bindingOf(step, "options"));
  if (is("audit")) warnUnlessDuration(bindingOf(step, "retention"));
  if (is("persist")) warnUnlessDuration(bindingOf(step, "ttl"), 1);
  if (is("persist", "recall")) checkMemoryScope(bindingOf(step, "scope"));
}

export function checkModelFamily(site: Site): void {
  const family = site.literalText;
  if (family === undefined || /^[a-z][a-z0-9_-]*$/.test(family)) return;
  const message = `Model families are compared exactly, and "${family}" is not in the usual form.`;
  site.report("W620", message, 'Use lowercase letters, digits, "_" and "-".');
}

function checkDelegate(step: Draft, { features, host }: Context): void {
  for (const name of DELEGATION_INPUTS) features.needs(bindingOf(step, name), "delegation@1");
  checkModelFamily(bindingOf(step, "model_family"));
  if (host) checkConstraints(bindingOf(step, "constraints"));
  if (!step.block.at("wait").present) expectAbsent(bindingOf(step, "accept_from"), 'needs a "wait" on a delegate step');

  const site = bindingOf(step, "agent");
  const agent = site.literalText;
  if (agent !== undefined && host?.agents && !host.agents.includes(agent)) {
    const fix = didYouMean(agent, host.agents, "Add it to the registry.");
    site.report("INVOQ_UNKNOWN_AGENT", `The registry has no agent "${agent}".`, fix);
  }
}

/** The standard leaves `constraints` open. invoq reads two of them, and must not miss either for a slip. */
function checkConstraints(site: Site): void {
  if (!isObject(site.value)) return;
  for (const member of site.members().filter(({ key }) => !CONSTRAINTS.includes(key))) {
    reportMisplacedFlag(member, false);
    const meant = CONSTRAINTS.find((name) => misspells(member.key, name));
    if (meant)
      member.report("W604", `invoq does not read "${member.key}".`, `Did you mean "${meant}"?`, { near_miss: meant });
  }
  const onFail = site.at("on_fail");
  if (!isComputed(onFail)) onFail.read(shapes.onFail);
}

function checkSenders(step: Draft, { features }: Context): void {
  for (const name of IDENTITY_INPUTS) refuseIdentityMember(bindingOf(step, name));
  const site = bindingOf(step, "accept_from");
  features.needs(site, "delegation@1");
  if (Array.isArray(site.value) && site.value.length === 0) {
    site.report(
      "S303",
      'An empty "accept_from" would accept nobody.',
      "List the senders, or remove it to accept anyone.",
    );
  }
}

function checkInvokeOptions(site: Site): void {
  const options = isObject(site.value) ? readBlock(site, shapes.invokeOptions) : null;
  if (!options) return;
  if (options.get("timeout")) warnUnlessDuration(options.at("timeout"));

  const retry = options.at("retry");
  if (isObject(retry.value)) {
    const block = readBlock(retry, shapes.retry);
    for (const name of ["max", "backoff"] as const) if (!isComputed(retry.at(name))) block?.get(name);
  } else if (retry.value !== null && !isComputed(retry)) {
    retry.read(shapes.retryCount);
  }
}

function isComputed(site: Site): boolean {
  return typeof site.value === "string" && site.literalText === undefined;
}

function warnUnlessDuration(site: Site, leastMs = 0): void {
  const text = site.literalText;
  if (text === undefined || (parseDuration(text) ?? -1) >= leastMs) return;
  site.report("W614", `"${text}" is not a usable duration.`, "Write it like 30s, 12h, 90d or PT1H30M.");
}

function checkMemoryScope(site: Site): void {
  const scope = site.literalText;
  if (scope === undefined || MEMORY_SCOPES.includes(scope) || scope.startsWith("x-")) return;
  const fix = didYouMean(scope, MEMORY_SCOPES, `Use ${MEMORY_SCOPES.join(", ")}, or a name that starts with "x-".`);
  site.report("W626", `"${scope}" is not a memory scope.`, fix);
}
