import { globals } from "./command.js";

const EVERY_MS = 1000;

/** A line on stderr. On a terminal each replaces the one before. */
export class Progress {
  private shownAt = -Infinity;

  show(line: string): void {
    if (globals.json || performance.now() - this.shownAt < EVERY_MS) return;
    this.shownAt = performance.now();
    process.stderr.write(line + (process.stderr.isTTY ? "\r" : "\n"));
  }

  end(): void {
    if (process.stderr.isTTY) process.stderr.clearLine(1);
  }
}
