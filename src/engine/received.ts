// The events that a run has consumed. Nobody sends one a second time, so a retry of the run is given them.
import { digest } from "../util/digest.js";
import type { JsonObject } from "../util/json.js";
import { Table } from "./cells.js";
import type { At } from "./machine.js";
import { mayAct } from "./program.js";
import { termsOf } from "./restart.js";
import { routeOf } from "./routes.js";
import { passIdOf } from "./state.js";

export interface Received {
  route: string;
  terms: string;
  output: JsonObject;
  /** Negative for one that an earlier run consumed. */
  passId: number;
  /** If that was in an earlier round of a loop which this run goes on with: the route of that loop's frame. */
  superseded?: string | undefined;
}

/** By `keyOfReceived`, so that one which a step has been given twice is here once. */
export const received = new Table<Received>("received");
/** By route: those of the run before, oldest first, that a wait may take once each. */
export const reusableEvents = new Table<Received[]>("reusable-events");

export function keyOfReceived({ route, output }: Pick<Received, "route" | "output">): string {
  return digest([route, output]).slice(0, 16);
}

export function rememberEvent(at: At, output: JsonObject): void {
  // A function's wait that has timed out has an empty output.
  if (!at.step.wait || mayAct(at.step) || Object.keys(output).length === 0) return;
  const event = { route: routeOf(at), terms: termsOf(at), output, passId: passIdOf(at.pass) };
  received.set(at.machine.cells, keyOfReceived(event), event);
}

/** One that the run before received when it asked for the same. */
export function takeReusableEvent(at: At): JsonObject | undefined {
  const { cells, state } = at.machine;
  const events = (state.reusing && reusableEvents.find(cells, routeOf(at))) || [];
  const event = events.find(({ terms }) => terms === termsOf(at));
  if (event)
    reusableEvents.set(
      cells,
      routeOf(at),
      events.filter((other) => other !== event),
    );
  return event?.output;
}
