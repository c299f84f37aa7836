import { z } from "zod";
import { parseId } from "../run/ids.js";
import { readAudit, type AuditEntry } from "../store/admin/audit.js";
import type { RunStore } from "../store/run-store.js";
import { runOfCallerId } from "../store/runs/lists.js";
import { duration, optionsOf, parse, type Duration } from "../util/options.js";
import { notFound, RUN } from "./resolve.js";

export interface AuditFilter {
  since?: Duration | undefined;
  /** A run's id or its caller's. Its items count too. With a generated id, the run itself may be long gone. */
  run?: string | undefined;
}

const filter = optionsOf({ since: duration.default(Infinity), run: z.string().optional() });

export class Audit {
  /** @internal */
  constructor(private readonly store: RunStore) {}

  /** Oldest first. */
  async *export(options: AuditFilter = {}): AsyncGenerator<AuditEntry> {
    const { store } = this;
    const { since, run: id } = parse(filter, options);
    const run = id === undefined ? id : ((await runOfCallerId(store, id)) ?? parseId(id)?.runId);
    if (id !== undefined && run === undefined) throw notFound(RUN, id);
    for await (const entry of readAudit(store, (await store.now()) - since)) {
      const runs = [entry.run_id, entry.item_of].flat();
      if (run === undefined || runs.some((id) => typeof id === "string" && id.startsWith(run))) yield entry;
    }
  }
}
