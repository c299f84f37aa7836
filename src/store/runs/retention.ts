// Deletes a run that has been closed for long enough, with everything that points to it.
import { unlessGone } from "../../errors.js";
import { approvals } from "../../run/approvals/approvals.js";
import type { RunContext } from "../../run/context.js";
import { itemIdsOf } from "../../run/for-each/for-each.js";
import { messages } from "../../run/inbox.js";
import { retryKeyOf } from "../../run/retry/carried-over.js";
import { effects } from "../../run/rollback/effects.js";
import { isClosed } from "../../run/run.js";
import { uniqueToken, type Keys } from "../keys.js";
import type { RunStore, Write } from "../run-store.js";
import { contextOf, readWhole, viewHead } from "./view.js";
import { openInbox, runLists } from "./writes.js";

const BATCH = 100;
/** A caller that sends an id again a little later must not start a second run, however short the retention. */
const ID_TAKEN_FOR_MS = 86_400_000;

/** False if something about the run, or one of its items, is still open. */
export async function deleteRun(store: RunStore, runId: string): Promise<boolean> {
  const snapshot = await readWhole(store, runId);
  const ctx = await contextOf(store, snapshot);
  if (!isClosed(ctx.run)) return false;
  const lists = effects.range(ctx.cells, 0, ctx.run.counts.effects).filter(({ items }) => items);
  // A retry has taken the items over, and may yet have to undo them.
  const { retriedBy } = ctx.run;
  if (retriedBy && lists.length > 0 && (await viewHead(store, retriedBy))) return false;
  const items = lists.filter(({ items }) => items?.run === runId).flatMap(itemIdsOf);
  let kept = false;
  for (let from = 0; from < items.length; from += BATCH) {
    const deleted = await Promise.all(items.slice(from, from + BATCH).map((id) => unlessGone(deleteRun(store, id))));
    kept ||= deleted.includes(false);
  }
  if (kept) return false;
  const revision = { key: store.keys.run(runId), from: snapshot.rev, to: uniqueToken() };
  return (await store.commit({ revision, writes: erasures(store.keys, ctx) })) === "committed";
}

function erasures(keys: Keys, { run, cells }: RunContext): Write[] {
  const indexes = [
    keys.ids,
    keys.closed,
    keys.expiring,
    keys.open,
    keys.due,
    ...runLists(keys, run),
    ...runLists(keys, run, run.status),
  ];
  const writes = indexes.map((index): Write => ["ZREM", index, run.id]);
  for (const { approval_id: id, role } of approvals.range(cells, 0, run.counts.approvals)) {
    writes.push(["ZREM", keys.approvals("all"), id], ["ZREM", keys.approvals("all", role ?? undefined), id]);
  }
  for (const message of messages.range(cells, 0, run.counts.messages)) {
    writes.push(["ZREM", keys.inbox("all"), message.id], ...openInbox(keys, message, null));
  }
  // A retry's id goes with the run that was retried, which could otherwise be retried again.
  if (run.retriedBy) writes.push(["UNLINK", keys.dedupe(retryKeyOf(run.id))]);
  // A time in the past deletes it.
  const takenUntil = Math.max(run.dedupeUntil ?? 0, (run.endedAt ?? 0) + ID_TAKEN_FOR_MS);
  if (run.key !== null && !run.retryOf) writes.push(["PEXPIREAT", keys.dedupe(run.key), takenUntil]);
  return [...writes, ["UNLINK", keys.run(run.id), keys.trace(run.id)]];
}
