// "Has this happened already?" Across passes and runs, a step goes by its route: the `store_as` of each `invoke` above it
// and its own, such as `refund/payout`. A function's call goes by its key, which has a digest of its inputs.
import type { FlowCall } from "./history.js";
import type { Gated } from "./machine.js";

export function routeOf({ frame, step, pass }: Gated): string {
  return pass?.call ? routeOfCall(frame, pass.call) : routeIn(frame.route, step.storeAs);
}

export function routeOfCall({ route }: { route: string }, { takesOver, key }: FlowCall): string {
  return routeIn(route, takesOver ?? key);
}

export function routeIn(above: string, name: string): string {
  return above === "" ? name : `${above}/${name}`;
}

/** Those of each `invoke` above the step, and its own. */
export function routesAbove(route: string): string[] {
  return route.split("/").map((_, depth, names) => names.slice(0, depth + 1).join("/"));
}

/** Whether the route is that of this step, or of one nested in it. */
export function isWithin(route: string, step: string): boolean {
  return route === step || route.startsWith(`${step}/`);
}

/** Whether the route ends in a function's call. */
export function isCall(route: string): boolean {
  return /#[\da-f]+\.\d+$/.test(route);
}

/** What the calls with the same target and inputs share. */
export function stemOf(key: string): string {
  return key.slice(0, key.lastIndexOf("."));
}

/** A key or a route, without what tells the calls of one capability or workflow apart. */
export function withoutInputs(route: string): string {
  return route.replaceAll(/#[\da-f]+\.\d+(?=\/|$)/g, "#");
}

/** What has happened that a step at one route may be the repeat of. */
export interface Matches<Past> {
  /** At that very route. */
  same: Past[];
  /** There, or in the runs that are nested in it. */
  within: Past[];
  /** There, or where only the inputs of calls differ. */
  alike: Past[];
}

/** A retry, a function that is retried and a step that starts over all ask this. Each decides what a match means. */
export function matcherOf<Past>(past: Past[], routeOfPast: (one: Past) => string): (route: string) => Matches<Past> {
  const indexBy = (keysOf: (route: string) => string[]): ((key: string) => Past[]) => {
    const index = new Map<string, Past[]>();
    for (const one of past)
      for (const key of keysOf(routeOfPast(one))) if (!index.get(key)?.push(one)) index.set(key, [one]);
    return (key) => index.get(key) ?? [];
  };
  const [same, within] = [indexBy((route) => [route]), indexBy(routesAbove)];
  const alike = indexBy((route) => [withoutInputs(route)]);
  return (route) => ({ same: same(route), within: within(route), alike: alike(withoutInputs(route)) });
}
