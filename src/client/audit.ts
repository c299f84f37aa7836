import { z } from "zod";
import { parseId } from "../host/ids.js";
import { duration, optionsOf, parse, type Duration } from "../options.js";
import { readAudit, type AuditEntry } from "../store/audit.js";
import type { Store } from "../store/store.js";

export interface AuditFilter {
  since?: Duration | undefined;
  /** A run's id, or the start of it. Its items count too, and the run itself may be long gone. */
  run?: string | undefined;
}

const filter = optionsOf({ since: duration.default(Infinity), run: z.string().default("") });

export class Audit {
  /** @internal */
  constructor(private readonly store: Store) {}

  /** Oldest first. */
  async *export(options: AuditFilter = {}): AsyncGenerator<AuditEntry> {
    const { since, run } = parse(filter, options);
    const start = parseId(run)?.runId ?? run;
    for await (const entry of readAudit(this.store, Date.now() - since)) {
      if ([entry.run_id, entry.item_of].flat().some((id) => typeof id === "string" && id.startsWith(start)))
        yield entry;
    }
  }
}
