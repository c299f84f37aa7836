import { z } from "zod";
import { duration, optionsOf, parse, type Duration } from "../options.js";
import { readAudit, type AuditEntry } from "../store/audit.js";
import type { Store } from "../store/store.js";

export interface AuditFilter {
  since?: Duration | undefined;
  /** A run's id, or the start of it with its `run_`. Its items count too, and the run itself may be long gone. */
  run?: string | undefined;
}

const runId = z.string().regex(/^run_./, "give a run's id, or the start of it, such as run_k3v9");
const filter = optionsOf({ since: duration.default(Infinity), run: runId.optional() });

export class Audit {
  /** @internal */
  constructor(private readonly store: Store) {}

  /** Oldest first. */
  async *export(options: AuditFilter = {}): AsyncGenerator<AuditEntry> {
    const { since, run } = parse(filter, options);
    for await (const entry of readAudit(this.store, Date.now() - since)) {
      const runs = [entry.run_id, entry.item_of].flat();
      if (run === undefined || runs.some((id) => typeof id === "string" && id.startsWith(run))) yield entry;
    }
  }
}
