// The runs that event triggers ask for.
import { member } from "../util/json.js";
import type { CatalogVersion } from "./catalog.js";
import type { Delivery } from "./events/waits.js";
import type { Invocation } from "./invocation.js";
import type { Scope } from "./scope.js";

export function triggeredBy(
  { catalog }: CatalogVersion,
  sent: Delivery & { id: string; type: string; scope?: Scope },
): Invocation[] {
  const { id, type, event, principal, scope } = sent;
  const kind = member(member(event, "source"), "kind");
  return catalog.workflows.flatMap(({ name, triggers }) => {
    const fired = triggers
      .filter((trigger) => trigger.kind === "event")
      .find(({ eventType, sourceKind }) => eventType === type && (sourceKind === null || sourceKind === kind));
    if (!fired) return [];
    const [input, key] = [{ [fired.deliversTo]: event }, `event:${name}:${type}:${id}`];
    return { workflow: name, input, key, attendance: fired.attendance ?? "auto", requestedBy: principal, scope };
  });
}
