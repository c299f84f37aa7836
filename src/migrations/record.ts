// Makes today's head and cells of those that formats 1 and 2 have stored. The record's door calls these as it reads.
import type { Approval } from "../run/documents/notices.js";
import type { Run } from "../run/run.js";
import { Stored } from "../store/codec.js";
import { withDefaults } from "./defaults.js";

/** Format 1 did not count, so its records are taken for too large to pack or to cache whole. */
const UNCOUNTED_BYTES = 2 ** 40;

export function upgradeHead(run: Run): Run {
  if (Object.hasOwn(run, "format")) return run;
  const tasks = run.tasks.map((task) =>
    task.kind === "fan" ? { ...task, tally: withDefaults(task.tally, { suspended: 0 }) } : task,
  );
  return withDefaults({ ...run, tasks }, { format: 3, tags: {}, bytes: UNCOUNTED_BYTES });
}

export function upgradeApproval(approval: Approval): Approval {
  return withDefaults(approval, { caller_id: null, tags: {}, editable: [], edited: null, rationale: null });
}

const approvals = new Stored(upgradeApproval);

/** A head that has been written anew may still have older cells. */
export function upgradeCell(name: string, text: string): string {
  return name.startsWith("approval:") ? JSON.stringify(approvals.parse(text)) : text;
}
