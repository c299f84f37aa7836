import { randomUUID } from "node:crypto";
import { timestamp } from "../host/host.js";
import { isObject, member, type JsonObject } from "../language/json.js";
import { name, optionsOf, parse } from "../options.js";
import { deliver } from "../store/delivery.js";
import { keepEvent } from "../store/events.js";
import { QUEUES, type EventData } from "../store/job-shape.js";
import type { Store } from "../store/store.js";
import { toJsonObject } from "../values.js";
import { callerId } from "./invoke.js";
import { actor, type Acting } from "./shapes.js";

export interface EventOptions extends Acting {
  /** One whose type and id were sent in the last 24 hours is dropped. */
  id?: string | undefined;
  /** What `source_kind` in a wait or a trigger is compared with. Default: `api`. */
  sourceKind?: string | undefined;
}

const MAX_EVENT_BYTES = 256 * 1024;
const eventOptions = optionsOf({
  id: callerId.default(() => randomUUID()),
  as: actor,
  sourceKind: name.optional(),
});

export function eventOf(now: number, eventType: string, data: unknown = {}, options: EventOptions = {}): EventData {
  const { id, as, sourceKind } = parse(eventOptions, options);
  const type = parse(name, eventType, "type");
  const raw = toJsonObject(data, "data", MAX_EVENT_BYTES);
  // The data may be a whole canonical event already.
  const given = (key: string): JsonObject | undefined => [member(raw, key)].find(isObject);
  const source = { kind: "api", name: as, ...given("source"), ...(sourceKind && { kind: sourceKind }) };
  const defaults = { timestamp: timestamp(now), anchors: [] };
  const event = {
    ...defaults,
    ...raw,
    event_id: id,
    event_type: type,
    source,
    raw: given("raw") ?? raw,
    canonical: given("canonical") ?? raw,
  };

  return { id, type, event, principal: as };
}

export class Events {
  /** @internal */
  constructor(private readonly store: Store) {}

  /**
   * Resolves, with the event as workflows will see it, once Redis has it.
   * `as` is the principal that a wait's `accept_from` is compared with.
   */
  async send(eventType: string, given?: unknown, options?: EventOptions): Promise<JsonObject> {
    const data = eventOf(Date.now(), eventType, given, options);
    const { id, type, ...delivery } = data;
    const { store } = this;
    const token = `event-${randomUUID()}`;
    await store.checkFormat();
    await store.jobs.add({
      queue: QUEUES.events,
      id: token,
      name: type,
      data,
      delayMs: 0,
      parent: null,
    });
    // The event is accepted. If this fails, its job makes it good.
    await keepEvent(store, id, type, token, delivery)
      .then((kept) => kept && deliver(store, kept))
      .catch(store.warn);
    return delivery.event;
  }
}
