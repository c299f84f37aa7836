// Which of a run's loops a retry goes on with, and which passes belong to their earlier rounds.
import type { Cells } from "../../engine/cells.js";
import { loopStates, resumableLoops, type LoopState } from "../../engine/loop-state.js";
import { passIdOf } from "../../engine/state.js";
import { mayStand, type Effect } from "../rollback/effects.js";

export class Loops {
  /** By the route of their frame, outermost first. */
  private readonly states: [string, LoopState][];
  readonly resumed: Map<string, LoopState>;
  /** The routes of the steps at which the others start over. */
  readonly restarts: Set<string>;

  /** Needs the whole record. */
  constructor(cells: Cells, log: Effect[], startOver: boolean) {
    this.states = loopStates.entries(cells).sort(([a], [b]) => a.length - b.length);
    const merged = new Map(this.states.filter(([route, { frame }]) => this.superseding(route, frame) === undefined));
    for (const [route, unreached] of resumableLoops.entries(cells)) {
      const own = merged.get(route) ?? { ...unreached, contexts: [], superseded: [] };
      merged.set(route, { ...own, contexts: [...own.contexts, ...unreached.contexts] });
    }
    const all = [...merged];
    this.resumed = new Map(all.filter(([route, state]) => !startOver && this.holds(route, state, log)));
    const others = all.filter(([route]) => !this.resumed.has(route));
    this.restarts = new Set(
      others.flatMap(([route, { contexts }]) => contexts.map(([from]) => (route ? `${route}/${from}` : from))),
    );
  }

  /** If the pass belongs to an earlier round of a loop: the route of that loop's frame. */
  superseding(route: string, passId: number): string | undefined {
    return this.states.find(([frame, { superseded }]) =>
      superseded.some(
        ([step, last]) => passId <= last && `${route}/`.startsWith(frame ? `${frame}/${step}/` : `${step}/`),
      ),
    )?.[0];
  }

  of(effect: Effect): string | undefined {
    // One that the run took over only as it ended is in no pass.
    return (effect.trail === "/" ? undefined : this.superseding(effect.route, passIdOf(effect))) ?? effect.superseded;
  }

  /** A loop starts over if what its rounds built on has been undone since, unless that would repeat one of them. */
  private holds(route: string, { superseded }: LoopState, log: Effect[]): boolean {
    const roundBegan = Math.max(-1, ...superseded.map(([, last]) => last));
    const succeeded = log.filter(({ outcome }) => outcome === "succeeded");
    // A list may have been undone in part.
    const isTakenBack = (effect: Effect): boolean => !mayStand(effect) || Boolean(effect.items && effect.rollback);
    const undoneSince = succeeded.filter((it) => isTakenBack(it) && (it.rollback?.afterPass ?? Infinity) > roundBegan);
    const isOwn = (effect: Effect): boolean => this.of(effect) === route;
    return undoneSince.length === 0 || (!undoneSince.some(isOwn) && succeeded.filter(mayStand).some(isOwn));
  }
}
