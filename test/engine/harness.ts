// Plays the host for one run of the engine. Steps are named by their `store_as`.
import { checkCatalog } from "../../src/language/catalog.js";
import { isStandard } from "../../src/language/ontology.js";
import { Executor } from "../conformance/protocol.js";
import { catalogOf, step } from "../support/steps.js";

export const effect = (name, members = {}) => step(name, { mutation: true, ...members });
export const checkpoint = (name = "checkpoint") => step("checkpoint", { store_as: name, input: { scope: "*" } });
export const inGroup = (...steps) => steps.map((member) => ({ ...member, parallel_group: "group" }));
export const gate = (when, action, members = {}) => ({ gates: [{ when, action, ...members }] });
export const loopTo = (goto_step, recovery = {}, trigger = { on_error: ["R401", "R402"] }) => ({
  failure_modes: [
    { condition: "It failed.", action: "request_more_context", ...trigger, recovery: { goto_step, ...recovery } },
  ],
});

/** Every capability that is not the standard's counts as a handler's own. A list of steps is the workflow `main`. */
export function compile(workflows) {
  const catalog = JSON.parse(JSON.stringify(catalogOf(Array.isArray(workflows) ? { main: workflows } : workflows)));
  const used = new Set(Object.values(catalog).flatMap(({ steps }) => steps.map(({ capability }) => capability)));
  const flags = { domain: null, risk: "low", mutation: false, requiresCheckpoint: false, requiresApproval: false };
  const declarations = [...used]
    .filter((id) => !isStandard(id))
    .map((id) => ({ id, ...flags, input: null, output: null }));
  const checked = checkCatalog(catalog, { header: null, host: { declarations } });
  const errors = checked.diagnostics.filter(({ severity }) => severity === "error");
  if (errors.length > 0) throw new Error(errors.map(({ code, message }) => `${code} ${message}`).join("\n"));
  return checked.workflows;
}

export function start(workflows, options = {}) {
  const defaults = { workflow: "main", inputs: {}, attendance: "auto", now: 0, maxParallel: null };
  return new Run(compile(workflows), { ...defaults, ...options });
}

const LABELS = {
  InvokeCapability: "",
  RequestApproval: "approve ",
  RecheckSource: "recheck ",
  CreateCheckpoint: "checkpoint ",
  Rollback: "roll back ",
  AwaitEvent: "await ",
  Sleep: "sleep ",
};

class Run extends Executor {
  /** What the run waits for, such as `["fetch", "approve pay"]`. */
  get waiting() {
    return this.pending().map((action) => LABELS[action.kind] + this.nameOf(action));
  }

  /** The terminal action, or null while the run goes on. */
  get end() {
    return this.pending().length === 0 ? this.next() : null;
  }

  get statuses() {
    return this.end.action_records.map(({ status }) => status);
  }

  get deferred() {
    return this.end.deferred.map(({ store_as }) => store_as);
  }

  private nameOf({ id }) {
    return this.machine().awaiting(id).step.storeAs;
  }

  action(name) {
    const action = this.pending().find((action) => this.nameOf(action) === name);
    if (!action) throw new Error(`the run waits for [${this.waiting}], not for ${name}`);
    return action;
  }

  traced(kind) {
    return this.trace.filter((entry) => entry.kind === kind);
  }

  answer(name, response, at?) {
    this.submit(this.action(name).id, response, at);
    return this;
  }

  finish(name, value = {}, at?) {
    const standard = isStandard(this.action(name).capability) && { evidence_anchors: [] };
    return this.answer(name, { kind: "Output", value: { ...standard, ...value } }, at);
  }

  fail(name, error = {}, at?) {
    return this.answer(name, { kind: "Error", code: "R402", message: "It broke.", ...error }, at);
  }

  approve(name, decision = {}, at?) {
    const { id, digest } = this.action(name);
    const valid = { kind: "Decision", decision_id: `d${id}`, decision: "approved", approvers: ["dana"], digest };
    return this.answer(name, { ...valid, ...decision }, at);
  }

  decide(name, decision) {
    return this.approve(name, { decision });
  }

  /** Answers a `checkpoint` step, or the engine's own request for one. */
  checkpoint(name, checkpoint_id = name) {
    const own = this.action(name).kind === "CreateCheckpoint";
    return own ? this.answer(name, { kind: "Checkpoint", checkpoint_id }) : this.finish(name, { checkpoint_id });
  }

  send(name, event, principal?) {
    return this.answer(name, { kind: "Event", event, ...(principal && { principal }) });
  }
}
