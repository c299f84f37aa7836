import { Table } from "../engine/cells.js";
import { timestamp, type RunContext } from "./context.js";
import type { InboxMessage } from "./documents/notices.js";
import { idOf } from "./ids.js";

export const messages = new Table<InboxMessage>("message");

type Draft = Pick<InboxMessage, "kind" | "severity" | "source" | "message" | "needs_person"> & { call_id?: string };

export function post(ctx: RunContext, draft: Draft): void {
  const { run } = ctx;
  const number = run.counts.messages++;
  const message: InboxMessage = {
    id: idOf("msg", run.id, number),
    run_id: run.id,
    call_id: null,
    ...draft,
    acknowledged: false,
    acknowledged_by: null,
    created_at: timestamp(ctx.now),
  };
  messages.set(ctx.cells, number, message);
  if (message.needs_person) run.openAlerts++;
  ctx.notices.push({ type: "inbox", run_id: run.id, message });
}

export function acknowledge({ run, cells }: RunContext, number: number, by: string | null): InboxMessage {
  const message = messages.get(cells, number);
  if (message.acknowledged) return message;
  if (message.needs_person) run.openAlerts--;
  return messages.update(cells, number, { acknowledged: true, acknowledged_by: by });
}
