// Copies of what Redis holds, as files under `.agent/`, for agents and people who look there.
// Every name in a path is one that invoq made up, so nothing that a user or an agent says can steer a file.
import { randomUUID } from "node:crypto";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { stringify } from "yaml";
import { InvoqError, messageOf } from "../../errors.js";
import type { CallDocument } from "../../run/documents/effects.js";
import { runDocument, type RunDocument } from "../../run/documents/run.js";
import { messages } from "../../run/inbox.js";
import { isSuccess } from "../../run/run.js";
import type { RunStore } from "../../store/run-store.js";
import { findHandoff } from "../admin/handoffs.js";
import { view } from "./view.js";

type File = [path: string, content: object];

/** Writes all that is known of a run so far, and returns the paths. */
export async function exportRun(store: RunStore, runId: string, folder: string): Promise<string[]> {
  const ctx = await view(store, runId);
  const run = runDocument(ctx);
  const handoffs = await Promise.all(run.calls.flatMap(({ handoff }) => (handoff ? findHandoff(store, handoff) : [])));
  const files = [
    ...handoffs.flatMap((handoff): File[] => (handoff ? [[`handoffs/${handoff.handoff_id}.json`, handoff]] : [])),
    ...run.calls.flatMap(filesOfCall),
    ...(run.agent_id === null ? filesOfRun(run) : []),
    ...messages
      .range(ctx.cells, 0, ctx.run.counts.messages)
      .map((message): File => [`inbox/${message.id}.yaml`, message]),
  ];

  const root = basename(folder) === ".agent" ? folder : join(folder, ".agent");
  // In order: whoever sees error.json can count on rollback.json, and whoever sees the alert, on both.
  for (const [path, content] of files) await writeAtomically(join(root, path), content);
  return files.map(([path]) => join(root, path));
}

function filesOfCall(call: CallDocument): File[] {
  const { call_id, status, error, rollback_status, rollback } = call;
  if (status === "success") return [[`runs/${call_id}/result.json`, call]];
  if (!error) return [];
  return [
    [`runs/${call_id}/rollback.json`, { rollback_status, attempts: [], not_rolled_back: [], ...rollback }],
    [`runs/${call_id}/error.json`, error],
  ];
}

function filesOfRun(run: RunDocument): File[] {
  const { run_id, status, error, effects, rollback_status } = run;
  if (run.ended_at === null || isSuccess(status)) return [[`runs/${run_id}/result.json`, run]];
  const attempts = effects.flatMap(({ step, attempts }) => attempts.map((attempt) => ({ step, ...attempt })));
  const left = effects.filter((effect) => effect.status !== "undone");
  const failure = {
    error_code: error?.code ?? status,
    error_message: error?.message ?? status,
    recoverable: effects.length === 0,
  };
  return [
    [`runs/${run_id}/result.json`, run],
    [`runs/${run_id}/rollback.json`, { rollback_status, attempts, not_rolled_back: left }],
    [`runs/${run_id}/error.json`, failure],
  ];
}

async function writeAtomically(path: string, content: object): Promise<void> {
  const draft = join(dirname(path), `.${randomUUID()}.tmp`);
  try {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(draft, path.endsWith(".yaml") ? stringify(content) : `${JSON.stringify(content, null, 2)}\n`, {
      flush: true,
    });
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => undefined);
    const fix = `Redis has the record, and "invoq runs export" writes it to any folder`;
    throw new InvoqError("invalid_input", `cannot write ${path} (${messageOf(error)}); ${fix}`, { cause: error });
  }
}
