// `flow.continueAsNew`: the commit that ends a run also starts the next, with an empty history.
import { Table } from "../engine/cells.js";
import { ROOT_FRAME } from "../engine/state.js";
import { digest } from "../util/digest.js";
import type { JsonObject } from "../util/json.js";
import type { RunContext, Successor } from "./context.js";
import { takeUnread } from "./mailbox.js";
import { identityOf, requestersOf } from "./run.js";

const nextInputs = new Table<JsonObject>("next-input");

export function askToContinue({ run, cells }: RunContext, input: JsonObject): void {
  run.continuation ??= {};
  nextInputs.set(cells, ROOT_FRAME, input);
}

/** Takes from the run all that goes to the next. */
export function handOver(ctx: RunContext): Successor {
  const { run, cells } = ctx;
  const { key, tags, trigger, requestedBy, attendance, priority, rollbackOnFail, deadline, dedupeUntil } = run;
  const slots = run.tickets.filter(({ frame, granted }) => frame === ROOT_FRAME && granted);
  run.tickets = run.tickets.filter((slot) => !slots.includes(slot));
  return {
    input: nextInputs.get(cells, ROOT_FRAME),
    mail: takeUnread(ctx),
    slots,
    head: {
      key,
      identity: digest([identityOf(run), "continued"]).slice(0, 16),
      tags,
      trigger,
      requestedBy,
      attendance,
      priority,
      rollbackOnFail,
      deadline,
      dedupeUntil,
      requesters: requestersOf(run),
      continues: true,
    },
  };
}
