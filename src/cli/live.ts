// Follows a run: on a terminal as a tree that is redrawn, and anywhere else as lines on stderr.
import type { Client } from "../client/client.js";
import type { RunDocument } from "../run/documents/run.js";
import type { TextChunk, TraceDocument } from "../run/documents/trace.js";
import { treeOf } from "../run/documents/tree.js";
import { globals, print } from "./command.js";
import { exitCodeOfRun } from "./exit.js";
import { renderRun, renderTrace, renderTree } from "./run-view.js";
import { WrittenText } from "./written-text.js";

const TEXT_ROWS = 12;
const [WRAP_OFF, WRAP_ON] = ["\u001b[?7l", "\u001b[?7h"];

export async function follow(client: Client, id: string, until: "suspended" | "settled"): Promise<void> {
  const { stdout } = process;
  let latest: TraceDocument[] = [];
  let drawn = 0;
  const draw = (lines: string[]): void => {
    stdout.moveCursor(0, -drawn);
    stdout.clearScreenDown();
    // A line that wrapped would throw the count off.
    stdout.write(WRAP_OFF + lines.map((line) => `${line}\n`).join("") + WRAP_ON);
    drawn = lines.length;
  };
  const written = new WrittenText();
  const redraw = (): void => {
    const text = written.lines(stdout.columns || 80, TEXT_ROWS);
    draw([...renderTree(treeOf(latest)).split("\n"), ...text].slice(2 - (stdout.rows || 24)));
  };
  const show = (trace: TraceDocument[], from: number): void => {
    latest = trace;
    if (globals.json) return;
    if (stdout.isTTY) redraw();
    else console.error(written.interrupt() + renderTrace(trace.slice(from)));
  };
  const showText = (chunk: TextChunk): void => {
    const added = written.add(chunk);
    if (stdout.isTTY) redraw();
    else process.stderr.write(added);
  };

  const run = await client.runs.watch(id, show, { until, onText: globals.json ? undefined : showText });
  if (drawn > 0) draw([]);
  if (stdout.isTTY && written.text) console.log(`${written.text}\n`);
  print(run, () => renderRun(run, treeOf(latest)));
  process.exitCode = exitCodeOfRun(run);
}

export async function printRun(client: Client, run: RunDocument): Promise<void> {
  const trace = globals.json ? [] : await client.runs.trace(run.run_id);
  print(run, () => renderRun(run, treeOf(trace)));
}
