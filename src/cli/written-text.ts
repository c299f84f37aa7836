// What the models of a run have written while it was being watched, as lines that cannot pass for invoq's own.
import type { TextChunk } from "../run/documents/trace.js";
import { inert } from "./terminal.js";

const MARGIN = "│ ";

export class WrittenText {
  /** All of it. It does not end in a line break. */
  text = "";
  private last: Pick<TextChunk, "execution" | "offset"> | undefined;

  /** Returns what it has added. A reply begins on a new line, with an ellipsis where a part of it was missed. */
  add({ execution, offset, text }: TextChunk): string {
    const goesOn = this.last?.execution === execution && this.last.offset === offset;
    const start = goesOn ? "" : `${this.last ? "\n" : ""}${MARGIN}${offset > 0 ? "…" : ""}`;
    const added = start + text.split(/\r?\n/).map(inert).join(`\n${MARGIN}`);
    this.last = { execution, offset: offset + text.length };
    this.text += added;
    return added;
  }

  /** For a stream that has other lines to print. Returns what ends the current one. */
  interrupt(): string {
    const end = this.last ? "\n" : "";
    this.last = undefined;
    return end;
  }

  /** The last few, wrapped. */
  lines(width: number, most: number): string[] {
    const wrapping = new RegExp(`.{1,${Math.max(width - MARGIN.length, 1)}}|^$`, "gu");
    const own = this.text === "" ? [] : this.text.split("\n").slice(-most);
    return own
      .flatMap((line) => line.slice(MARGIN.length).match(wrapping) ?? [])
      .map((line) => MARGIN + line)
      .slice(-most);
  }
}
