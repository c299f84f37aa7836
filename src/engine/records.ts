// Action records: one for each step that requires approval, saying what became of it.
import { Table } from "./cells.js";
import type { Fault } from "./faults.js";
import type { At, Machine } from "./machine.js";

export interface ActionRecord {
  number: number;
  path: string[];
  step: number;
  at: number;
  status: "planned" | "approved" | "executed" | "failed" | "rejected" | "expired" | "cancelled";
  reason?: string | undefined;
  fault?: Fault | undefined;
  checkpointId?: string;
  key?: number;
  approval?: {
    digest: string;
    decision: string;
    decisionId: string;
    approvers: string[];
    mandateRef: string | null;
    decidedAt: number;
    expiresAt: number | null;
  };
}

export const records = new Table<ActionRecord>("record");

type Entry = Omit<ActionRecord, "number" | "path" | "step" | "at">;

/** Writes the step's record afresh, keeping its number if it has one. */
export function writeRecord({ machine, frame, pass }: At, entry: Entry): number {
  const number = (pass.record ??= machine.state.counts.records++);
  records.set(machine.cells, number, { number, path: frame.path, step: pass.step, at: machine.state.now, ...entry });
  return number;
}

/** Amends the step's record, if it has one with this status. */
export function amendRecord({ machine, pass }: At, status: ActionRecord["status"], changes: Partial<Entry>): void {
  if (pass.record !== undefined && records.get(machine.cells, pass.record).status === status) {
    records.update(machine.cells, pass.record, { ...changes, at: machine.state.now });
  }
}

export function supersedeRecord(machine: Machine, number: number, why: string): void {
  if (records.get(machine.cells, number).status === "planned") {
    records.update(machine.cells, number, { at: machine.state.now, status: "rejected", reason: `superseded: ${why}` });
  }
}

export function cancelOpenRecords({ cells, state }: Machine, fault: Fault): void {
  for (const { number, status } of records.range(cells, 0, state.counts.records)) {
    if (status === "approved" || status === "planned") {
      records.update(cells, number, {
        at: state.now,
        status: "cancelled",
        reason: fault.message,
        fault: { code: fault.code, message: fault.message },
      });
    }
  }
}
