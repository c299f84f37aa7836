// What each agent of a run has used so far, so that waivers and limits count over all of them. A retry keeps this.
import { Table, type Cells } from "../engine/cells.js";
import { ROOT_FRAME } from "../engine/state.js";
import { own } from "../util/json.js";

export interface Usage {
  turns: number;
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
  /** The provider did not count some, so they were estimated. */
  estimated: boolean;
}

/** Of one conversation, without its sub-agents. */
export interface Tally {
  usage: Usage;
  /** By tool: how many calls its model has made. */
  calls: Record<string, number>;
  /** The conversations that it is a sub-agent of, at any depth. */
  above: string[];
}

/** By the seed of each conversation's function, which is the same in a retry. */
export type Tallies = Record<string, Tally>;

/** One cell, so that of two turns at the same moment, the second to commit sees the first. */
const tallies = new Table<Tallies>("tallies");

export function talliesIn(cells: Cells): Tallies | undefined {
  return tallies.find(cells, ROOT_FRAME);
}

export function inheritTallies(cells: Cells, earlier: Tallies | undefined): void {
  if (earlier) tallies.set(cells, ROOT_FRAME, earlier);
}

/** Returns those of the other conversations. Safe to apply twice. */
export function recordTally(cells: Cells, seed: string, tally: Tally): Tally[] {
  const { [seed]: before, ...others } = talliesIn(cells) ?? {};
  // A turn may be taken twice, and only one reply is kept, so no count goes down.
  const higher = Object.entries(before?.calls ?? {}).filter(([tool, count]) => count > (own(tally.calls, tool) ?? 0));
  const calls = { ...tally.calls, ...Object.fromEntries(higher) };
  tallies.set(cells, ROOT_FRAME, { ...others, [seed]: { ...tally, calls } });
  return Object.values(others);
}
