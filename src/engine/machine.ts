import type { Step } from "../language/model.js";
import type { Json, JsonObject } from "../util/json.js";
import type { Request } from "./actions.js";
import type { Cells } from "./cells.js";
import type { Failure, Fault } from "./faults.js";
import { stepOfCall } from "./history.js";
import type { Plan, Program } from "./program.js";
import {
  passIdOf,
  passInputs,
  passOutputs,
  stepInputs,
  stepKey,
  stores,
  type Frame,
  type Pass,
  type Region,
  type State,
  type TraceEntry,
  type Trail,
} from "./state.js";

/** The last millisecond of the year 9999, where the standard caps every time. */
export const END_OF_TIME = 253402300799999;

/** A step in progress. */
export interface At {
  machine: Machine;
  frame: Frame;
  step: Step;
  pass: Pass;
}

/** The same, or a deferred step, which has no pass. */
export type Gated = Omit<At, "pass"> & { pass?: Pass };

interface Reused {
  route: string;
  trail: Trail;
  frame: number;
  call?: number | undefined;
  /** Where the step is now, if a deploy has moved it. */
  movedTo?: { route: string; path: string[]; step: string } | undefined;
}

/** One transition of one run: the state that it rewrites in place, and what it has to tell the host. */
export class Machine {
  /** Regions that were given up half way, whose effects the host must undo. */
  readonly abandoned: Region[] = [];
  /** The trails of nested runs that have failed, and whose callers go on. */
  readonly orphaned: Trail[] = [];
  /** Steps and loops that go on from where another run left them, whose effects are now this run's. */
  readonly reused: Reused[] = [];

  /** Approvals that `x-approve-unless` made unnecessary, for the audit log. */
  readonly waivers: JsonObject[] = [];
  /** Whether failing now could undo something. The standard's host never suspends a run. */
  hasMuchToLose = (): boolean => false;

  constructor(
    readonly program: Program,
    readonly state: State,
    readonly cells: Cells,
    readonly trace: TraceEntry[] = [],
  ) {}

  planOf(frame: Frame): Plan {
    return this.program.get(frame.workflow);
  }

  frame(id: number | null | undefined): Frame | undefined {
    return this.state.frames.find((frame) => frame.id === id);
  }

  at(frame: Frame, pass: Pass): At {
    const step = pass.call ? stepOfCall(pass.call, pass.step) : this.planOf(frame).step(pass.step);
    return { machine: this, frame, pass, step: pass.raised ? { ...step, ...pass.raised } : step };
  }

  /** Every step in progress. */
  active(): At[] {
    const active = [];
    for (const frame of this.state.frames) for (const pass of frame.passes) active.push(this.at(frame, pass));
    return active;
  }

  /** The step that waits for this action, unless the action has been answered or withdrawn. */
  awaiting(actionId: number): At | undefined {
    for (const frame of this.state.frames)
      for (const pass of frame.passes) if (pass.pending?.id === actionId) return this.at(frame, pass);
    return undefined;
  }

  /** The `invoke` step that is running this frame. */
  callerOf(frame: Frame): At | undefined {
    const parent = this.frame(frame.parent);
    const pass = parent?.passes.find(({ child }) => child === frame.id);
    return parent && pass && this.at(parent, pass);
  }

  /** The id of a new frame, pass or unwinding. */
  openRegion(): number {
    this.state.recordedRegions = (this.state.recordedRegions ?? 0) + 1;
    return ++this.state.counts.regions;
  }

  after(ms: number): number {
    return Math.min(this.state.now + ms, END_OF_TIME);
  }

  note(kind: string, frame: number, step: string | null, detail: JsonObject = {}, call?: number): void {
    this.trace.push({ at: this.state.now, kind, frame, step, call, detail });
  }
}

export function note({ machine, frame, step, pass }: At, kind: string, detail?: JsonObject): void {
  machine.note(kind, frame.id, step.storeAs, detail, pass.call && pass.step);
}

/** The pass of the nearest call to `flow` that the step is part of. */
export function callAbove({ machine, frame, pass }: At): Pass | undefined {
  if (pass.call) return pass;
  const caller = machine.callerOf(frame);
  return caller && callAbove(caller);
}

/** For the entry that ends an attempt. */
export function noteEnd(at: At, kind: string, fault?: Fault): void {
  const { pass } = at;
  const detail: JsonObject = fault ? { code: fault.code, message: fault.message, reason: fault.reason ?? null } : {};
  if (pass.ranMs !== undefined) detail.ran_ms = pass.ranMs;
  pass.ranMs = undefined;
  note(at, kind, detail);
}

export function ask({ machine, pass }: At, request: Request, deadline: number | null = null): void {
  const { counts } = machine.state;
  pass.pending = { id: request.kind === "Unwind" ? -machine.openRegion() : ++counts.actions, ...request };
  pass.deadline = deadline;
}

export function stepKeyOf({ frame, step }: At): string {
  return stepKey(frame.id, step.index);
}

export function inputsOf(at: At): JsonObject {
  return stepInputs.get(at.machine.cells, stepKeyOf(at));
}

export function storeInputs(at: At, inputs: JsonObject): void {
  const { machine, frame, step, pass } = at;
  stepInputs.set(machine.cells, stepKeyOf(at), inputs);
  if (machine.planOf(frame).mayRepeat(step)) passInputs.set(machine.cells, passIdOf(pass), inputs);
}

export function storeOutput(at: At, output: Json): void {
  const { machine, frame, step, pass } = at;
  stores.set(machine.cells, stepKeyOf(at), output);
  if (machine.planOf(frame).mayRepeat(step)) passOutputs.set(machine.cells, passIdOf(pass), output);
}

export function locate({ frame, step, pass: { call } }: At, fault: Fault): Failure {
  const place = { workflow: frame.workflow, step: step.index, storeAs: step.storeAs };
  return { ...fault, ...place, ...(call && { key: call.takesOver ?? call.key }) };
}

/** Whether the step really runs beside its siblings. */
export function isConcurrent(machine: Machine, step: Step): boolean {
  return step.parallelGroup !== null && machine.state.maxParallel !== 1;
}
