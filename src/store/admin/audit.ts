import { Table } from "../../engine/cells.js";
import type { JsonObject } from "../../util/json.js";
import type { RunStore } from "../run-store.js";

/** Every entry has `entry_id`, `type`, `at` and `run_id`, which is null for a token's. */
export type AuditEntry = JsonObject;

const PAGE = 200;
const entries = new Table<AuditEntry>("audit");

/** Oldest first, a page at a time. */
export async function* readAudit(store: RunStore, sinceMs: number): AsyncGenerator<AuditEntry> {
  await store.checkFormat();
  for (let from = String(Math.max(0, sinceMs)); ;) {
    const page = await store.entries(store.keys.audit, from, PAGE);
    for (const [id, json] of page) {
      yield { entry_id: id, ...entries.decode(json) };
      from = `(${id}`;
    }
    if (page.length < PAGE) return;
  }
}
