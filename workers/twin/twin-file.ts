// Stands in for a twin's database: one JSON file for each world.
// The calls are synchronous, so that no other step of this worker falls between a read and the write that it allows.
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { robots } from "./world.js";

export const twin = z.object({
  /** Each change so far, oldest first, under the id of the checkpoint that can take it back. */
  changes: z.array(z.string()),
  entities: robots,
});
export type Twin = z.output<typeof twin>;

export function pathOf(worldId: string): string {
  return join(process.env.EXAMPLE_DATA ?? ".invoq/example", "twins", `${worldId}.json`);
}

export function readTwin(worldId: string): Twin | null {
  const path = pathOf(worldId);
  return existsSync(path) ? twin.parse(JSON.parse(readFileSync(path, "utf8"))) : null;
}

/** Null removes the file. */
export function writeTwin(worldId: string, contents: Twin | null): void {
  const path = pathOf(worldId);
  if (!contents) return rmSync(path, { force: true });
  // Renamed into place, so that a worker that dies here leaves no half of a twin.
  const draft = `${path}.${process.pid}`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(draft, JSON.stringify(contents, null, 2));
  renameSync(draft, path);
}
