// What the models of a run have written while it was being watched, as lines that cannot pass for invoq's own.
import type { TextChunk } from "../run/documents/trace.js";
import { inert } from "./terminal.js";

const MARGIN = "│ ";
/** From the CJK radicals on, a character mostly takes two columns. */
const MAYBE_WIDE = /[\u{2e80}-\u{10ffff}]/u;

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
    const wrap = (line: string): string[] => {
      const columns = (width - MARGIN.length) / (MAYBE_WIDE.test(line) ? 2 : 1);
      return line.match(new RegExp(`.{1,${Math.max(Math.floor(columns), 1)}}|^$`, "gu")) ?? [];
    };
    const own = this.text === "" ? [] : this.text.split("\n").slice(-most);
    return own
      .flatMap((line) => wrap(line.slice(MARGIN.length)))
      .map((line) => MARGIN + line)
      .slice(-most);
  }
}
