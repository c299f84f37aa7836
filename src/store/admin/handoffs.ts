// What an agent leaves for another to go on with.
import { Table } from "../../engine/cells.js";
import { asShown } from "../../run/calls/mask.js";
import { timestamp } from "../../run/context.js";
import { member, type Json } from "../../util/json.js";
import type { RunStore } from "../run-store.js";

const KEPT_FOR_MS = 90 * 86_400_000;

export interface Handoff {
  /** Such as `H-001`. */
  handoff_id: string;
  agent_id: string;
  call_id: string;
  run_id: string;
  /** The `handoff` member of the agent's reply. */
  context: Json;
  created_at: string;
}

const handoffs = new Table<Handoff>("handoff");

/** Stores the handoff in a reply, if it has one, and returns its id. */
export async function keepHandoff(
  store: RunStore,
  from: Pick<Handoff, "agent_id" | "call_id" | "run_id">,
  reply: Json | undefined,
): Promise<string | undefined> {
  const context = asShown(member(reply, "handoff"));
  if (context === null) return undefined;
  const { keys, clock } = store;
  const id = `H-${String(await store.increment(keys.handoff("count"))).padStart(3, "0")}`;
  const handoff: Handoff = { handoff_id: id, ...from, context, created_at: timestamp(clock.now()) };
  await store.commit({ writes: [["SET", keys.handoff(id), JSON.stringify(handoff), "PX", KEPT_FOR_MS]] });
  return id;
}

export async function findHandoff(store: RunStore, id: string): Promise<Handoff | null> {
  const stored = /^H-\d+$/.test(id) ? await store.get(store.keys.handoff(id)) : null;
  return stored === null ? null : handoffs.decode(stored);
}
