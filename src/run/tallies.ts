// What each agent of a run has used so far, so that waivers and limits count over all of them. A retry keeps this.
import { Table, type Cells } from "../engine/cells.js";
import { origins } from "../engine/history.js";
import { ROOT_FRAME, type Frame } from "../engine/state.js";
import { own } from "../util/json.js";
import type { RunContext } from "./context.js";
import { effects, mayStand, type Effect } from "./rollback/effects.js";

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
}

/** What the rest of the run means for a conversation's next calls. */
export interface Elsewhere {
  /** By tool: how many calls the models of the other conversations have made. */
  calls: Record<string, number>;
  /** The tools that have failed, and left an effect that may stand. */
  inDoubt: string[];
  subAgents?: Usage | undefined;
}

/** By the seed of each conversation's function, which is the same in a retry. `above` has those of the agents that it works for. */
export type Tallies = Record<string, Tally & { above: string[] }>;

/** One cell, so that of two turns at the same moment, the second to commit sees the first. */
const tallies = new Table<Tallies>("tallies");

export function talliesIn(cells: Cells): Tallies | undefined {
  return tallies.find(cells, ROOT_FRAME);
}

export function inheritTallies(cells: Cells, earlier: Tallies | undefined): void {
  if (earlier) tallies.set(cells, ROOT_FRAME, earlier);
}

/** Two agents may give one tool different names. */
export function toolKeyOf(kind: "step" | "invoke", id: string, domain?: string | null): string {
  return JSON.stringify([kind, id, domain ?? null]);
}

export function sumOf(usages: (Usage | undefined)[]): Usage {
  const sum = (count: Exclude<keyof Usage, "estimated">): number =>
    usages.reduce((total, usage) => total + (usage?.[count] ?? 0), 0);
  return {
    turns: sum("turns"),
    inputTokens: sum("inputTokens"),
    outputTokens: sum("outputTokens"),
    totalTokens: sum("totalTokens"),
    estimated: usages.some((usage) => usage?.estimated),
  };
}

function isAgent({ catalogVersion }: RunContext, workflow: string): boolean {
  return catalogVersion.catalog.providers.some(({ id }) => `${id}@`.startsWith(`model:${workflow}@`));
}

export function agentsAbove(ctx: RunContext, { id, trail }: Frame): Frame[] {
  return ctx.run.engine.frames.filter(
    (frame) => frame.id !== id && trail.startsWith(frame.trail) && isAgent(ctx, frame.workflow),
  );
}

/** Safe to apply twice. */
export function recordTally(ctx: RunContext, frame: Frame, tally: Tally): Elsewhere {
  const { cells } = ctx;
  const seedOf = ({ id }: Frame): string => origins.get(cells, id).seed;
  const seed = seedOf(frame);
  const { [seed]: before, ...rest } = talliesIn(cells) ?? {};
  // A turn may be taken twice at once, and either reply be the one that is kept, so no count goes down.
  const higher = Object.entries(before?.calls ?? {}).filter(([tool, count]) => count > (own(tally.calls, tool) ?? 0));
  const row = { ...tally, calls: { ...tally.calls, ...Object.fromEntries(higher) } };
  tallies.set(cells, ROOT_FRAME, { ...rest, [seed]: { ...row, above: agentsAbove(ctx, frame).map(seedOf) } });

  const others = Object.values(rest);
  const calls: Elsewhere["calls"] = {};
  for (const [tool, count] of others.flatMap((other) => Object.entries(other.calls)))
    calls[tool] = (calls[tool] ?? 0) + count;
  const below = others.filter(({ above }) => above.includes(seed)).map(({ usage }) => usage);
  return { calls, inDoubt: toolsInDoubt(ctx), subAgents: below.length > 0 ? sumOf(below) : undefined };
}

function isTroubled({ outcome, orphaned }: Effect): boolean {
  return orphaned === true || outcome === "failed" || outcome === "unknown";
}

/** Keeps the list up to date once a model has asked for it, so that no turn reads the whole log. */
export function noteTroubledEffects({ run, cells }: RunContext): void {
  for (const effect of run.troubled ? effects.changed(cells) : [])
    if (isTroubled(effect) && !run.troubled?.includes(effect.number)) run.troubled?.push(effect.number);
}

/** An agent is left out, since it has a person asked when it comes to the call. */
function toolsInDoubt(ctx: RunContext): string[] {
  const { run, cells } = ctx;
  const log = run.troubled ? effects.findAll(cells, run.troubled) : effects.range(cells, 0, run.counts.effects);
  const inDoubt = log
    .filter((effect) => effect !== undefined)
    .filter((effect) => isTroubled(effect) && mayStand(effect));
  run.troubled = inDoubt.map(({ number }) => number);
  return inDoubt.flatMap(({ capability, domain, path }) => [
    toolKeyOf("step", capability, domain),
    ...path.filter((workflow) => !isAgent(ctx, workflow)).map((workflow) => toolKeyOf("invoke", workflow)),
  ]);
}
