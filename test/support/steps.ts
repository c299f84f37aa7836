// Shorthand for writing workflows in tests.
const EXTENSIONS = ["approval@1", "recovery@1", "wait@1", "triggers@1", "delegation@1", "quorum@1"];

/** A step of this capability, stored under the same name unless `store_as` says otherwise. */
export function step(capability, members = {}) {
  const { input, ...rest } = members;
  return {
    capability,
    purpose: `Do ${capability}.`,
    store_as: capability,
    ...(input && { input_bindings: input }),
    ...rest,
  };
}

export function invoke(workflow, { input, ...members } = {}) {
  return step("invoke", { store_as: workflow, workflow_id: workflow, ...(input && { input: { input } }), ...members });
}

export function delegate(agent, { task = {}, constraints, ...members } = {}) {
  return step("delegate", { store_as: agent, input: { agent, task, ...(constraints && { constraints }) }, ...members });
}

/** Waits in place for a person, and the steps after it wait too. */
export function gated(capability, { approval, approver, ...members } = {}) {
  return step(capability, {
    requires_approval: true,
    approval: { approver: { kind: "human", ...approver }, ...approval },
    ...members,
  });
}

/** Parks in the approval queue, and lets independent steps run ahead. */
export function deferred(capability, { approval, ...members } = {}) {
  return gated(capability, { approval: { when_unattended: "defer_to_queue", ...approval }, ...members });
}

export function onError(action, recovery?, on_error = ["R401", "R402"]) {
  return { failure_modes: [{ condition: "It failed.", on_error, action, ...(recovery && { recovery }) }] };
}

/** A list of steps stands for a workflow with those steps, and a list of names for inputs that take anything. */
export function catalogOf(workflows) {
  const entries = Object.entries(workflows).map(([name, given]) => {
    const { inputs = {}, ...workflow } = Array.isArray(given) ? { steps: given } : given;
    const declared = Array.isArray(inputs) ? Object.fromEntries(inputs.map((input) => [input, {}])) : inputs;
    const defaults = { goal: "Test.", risk: "low", spec_version: "1.1", workflow_extensions: { requires: EXTENSIONS } };
    return [name, { ...defaults, inputs: declared, ...workflow }];
  });
  return Object.fromEntries(entries);
}

/** An effect that can be undone. */
export const UNDOABLE = { mutation: true, compensate: true };
