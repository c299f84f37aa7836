// Follows a run: on a terminal as a tree that is redrawn, and anywhere else as lines on stderr.
import type { Command } from "commander";
import type { Client } from "../client/client.js";
import type { RunDocument } from "../run/documents/run.js";
import type { TraceDocument } from "../run/documents/trace.js";
import { treeOf } from "../run/documents/tree.js";
import { globalsOf, print } from "./command.js";
import { exitCodeOfRun } from "./exit.js";
import { renderRun, renderTrace, renderTree } from "./run-view.js";

const [WRAP_OFF, WRAP_ON] = ["\u001b[?7l", "\u001b[?7h"];

export async function follow(command: Command, client: Client, id: string, until: "ended" | "settled"): Promise<void> {
  const { stdout } = process;
  const { json } = globalsOf(command);
  let latest: TraceDocument[] = [];
  let drawn = 0;
  const draw = (lines: string[]): void => {
    stdout.moveCursor(0, -drawn);
    stdout.clearScreenDown();
    // A line that wrapped would throw the count off.
    stdout.write(WRAP_OFF + lines.map((line) => `${line}\n`).join("") + WRAP_ON);
    drawn = lines.length;
  };
  const show = (trace: TraceDocument[], from: number): void => {
    latest = trace;
    if (json) return;
    if (stdout.isTTY)
      draw(
        renderTree(treeOf(trace), false)
          .split("\n")
          .slice(2 - (stdout.rows || 24)),
      );
    else console.error(renderTrace(trace.slice(from)));
  };

  const run = await client.runs.watch(id, show, { until });
  if (drawn > 0) draw([]);
  print(command, run, () => renderRun(run, treeOf(latest)));
  process.exitCode = exitCodeOfRun(run);
}

export async function printRun(command: Command, client: Client, run: RunDocument): Promise<void> {
  const trace = globalsOf(command).json ? [] : await client.runs.trace(run.run_id);
  print(command, run, () => renderRun(run, treeOf(trace)));
}
