// Undoes an `x-for-each` step by rolling back its items, last first, as many at a time as ran at a time.
import type { Job } from "bullmq";
import { z } from "zod";
import { InvoqError } from "../errors.js";
import type { Effect } from "../host/effects.js";
import { hasActed, itemIdOf } from "../host/fans.js";
import type { Host } from "../host/host.js";
import { acknowledge, messages } from "../host/inbox.js";
import { rollBackRun } from "../host/lifecycle.js";
import type { Failure, Success } from "../host/reports.js";
import { undoFailure } from "../host/unwind.js";
import { putOff } from "./parking.js";
import type { Station } from "./station.js";

const LOOK_AGAIN_MS = 50;

/** Kept with the job. If that is lost, the next one starts over, and passes by what is undone already. */
const progress = z.object({
  left: z.int().optional(),
  asked: z.boolean().default(false),
  standing: z.int().default(0),
});

export async function undoItems(
  station: Station,
  job: Job,
  items: NonNullable<Effect["items"]>,
): Promise<Success | Failure> {
  const data = z.looseObject({}).parse(job.data);
  const saved = progress.parse(data);
  let { left = items.count, asked, standing } = saved;
  for (; left > 0; left -= items.concurrency, asked = false) {
    const ids = Array.from({ length: Math.min(items.concurrency, left) }, (_, back) =>
      itemIdOf(items.run, items.task, left - 1 - back),
    );
    const ask = !asked;
    const states = await Promise.all(
      ids.map((id) => station.change(id, (host) => rollBackItem(host, ask)).catch(standsIfGone)),
    );
    if (states.includes("busy")) {
      await job.updateData({ ...data, left, asked: true, standing });
      return putOff(job, LOOK_AGAIN_MS);
    }
    const stuck = states.find((state) => typeof state === "object");
    if (stuck) return { kind: "failure", reason: "rollback_failed", message: stuck.why, retry: false, acted: true };
    standing += states.filter((state) => state === "stands").length;
  }
  return { kind: "success", output: null, partly: standing > 0 };
}

function rollBackItem(host: Host, ask: boolean): "busy" | "undone" | "stands" | { why: string } {
  const { run, cells } = host;
  const { queue, stuck } = run.undoing;
  if (ask && hasActed(host)) {
    rollBackRun(host, null);
    return "busy";
  }
  if (stuck[0] !== undefined) return { why: `in ${run.id}, ${undoFailure(host, stuck[0])}` };
  if (queue.length > 0) return "busy";
  if (hasActed(host)) return "stands";
  // What the item's own alerts said to be standing no longer is.
  messages
    .range(cells, 0, run.counts.messages)
    .forEach(({ needs_person }, number) => needs_person && acknowledge(host, number, "invoq"));
  return "undone";
}

/** An item that was deleted by hand cannot be undone. */
function standsIfGone(error: unknown): "stands" {
  if (error instanceof InvoqError && error.code === "not_found") return "stands";
  throw error;
}
