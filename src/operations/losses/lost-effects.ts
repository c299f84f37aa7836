// Effects whose claims Redis has lost. The workers that started them write them here, and whichever worker comes to
// such a step again recalls its outcome instead of running it.
import { Table } from "../../engine/cells.js";
import type { Tags } from "../../run/run.js";
import type { Outcome } from "../../run/tasks/outcomes.js";
import { hashOf, hashOfTag } from "../../store/keys.js";
import { RECALL } from "../../store/marks.js";
import { RunStore, type Guard, type Write } from "../../store/run-store.js";
import { chunks } from "../../util/arrays.js";
import type { JsonObject } from "../../util/json.js";

/** Long enough for a run to be approved a second time. */
const KEPT_MS = 30 * 86_400_000;

export interface LostEffect {
  /** The identity of its run. */
  owner: string;
  /** For an erasure: its run, after those that it is an item of, and their tags. */
  runs: string[];
  tags: Tags | undefined;
  token: string;
  route: string;
  step: string;
  key: string;
  startedAt: number;
  /** Absent if it was too large to keep in memory. */
  input?: JsonObject | undefined;
  /** Absent while it is still running. */
  outcome?: Outcome | undefined;
}

const lostEffects = new Table<LostEffect>("lost-effect");

const undoneField = (key: string): string => `undone ${key}`;

function keeping({ keys, clock }: RunStore, owner: string, field: string, value: string): Write[] {
  return [
    ["HSET", keys.lostEffects(hashOf(owner)), field, value],
    ["PEXPIRE", keys.lostEffects(hashOf(owner)), KEPT_MS],
    ["SADD", keys.lost, hashOf(owner)],
    ["PEXPIRE", keys.lost, KEPT_MS],
    ["ZADD", keys.commits, "GT", clock.now() + KEPT_MS, RECALL],
  ];
}

export async function keepLostEffect(store: RunStore, effect: LostEffect): Promise<void> {
  await store.commit({ writes: keeping(store, effect.owner, effect.token, JSON.stringify(effect)) });
}

/** Unless it has been recalled meanwhile. */
export async function keepLateOutcome(store: RunStore, running: LostEffect, outcome: Outcome): Promise<void> {
  const { owner, token } = running;
  const guard: Guard = {
    read: ["HGET", store.keys.lostEffects(hashOf(owner)), token],
    expected: JSON.stringify(running),
  };
  await store.commit({
    guards: [guard],
    writes: keeping(store, owner, token, JSON.stringify({ ...running, outcome })),
  });
}

export async function keepLostUndo(store: RunStore, owner: string, key: string): Promise<void> {
  await store.commit({ writes: keeping(store, owner, undoneField(key), "") });
}

function effectsIn(stored: Record<string, string>): LostEffect[] {
  return Object.values(stored).flatMap((json) => (json === "" ? [] : lostEffects.decode(json)));
}

type Sought = Pick<LostEffect, "owner" | "route" | "step" | "key">;

/** The oldest that was this step. A function's call has another route if its input has changed, but mostly the same key. */
export async function findLostEffect(
  store: RunStore,
  { owner, route, step, key }: Sought,
): Promise<{ effect: LostEffect; isUndone: boolean } | undefined> {
  const stored = await store.hash(store.keys.lostEffects(hashOf(owner)));
  const all = effectsIn(stored).sort((a, b) => a.startedAt - b.startedAt);
  const effect = all.find((one) => one.route === route) ?? all.find((one) => one.key === key && one.step === step);
  return effect && { effect, isUndone: undoneField(effect.key) in stored };
}

/** False if it has changed, or another execution has taken it. */
export async function takeLostEffect(store: RunStore, effect: LostEffect): Promise<boolean> {
  const key = store.keys.lostEffects(hashOf(effect.owner));
  const guard: Guard = { read: ["HGET", key, effect.token], expected: JSON.stringify(effect) };
  return (await store.commit({ guards: [guard], writes: [["HDEL", key, effect.token]] })) === "committed";
}

/** @param isErased Is given the runs of each, and the hashes of their tags. */
export async function eraseLostEffects(
  store: RunStore,
  isErased: (runs: string[], tags: string[]) => Promise<boolean>,
  dryRun: boolean,
): Promise<void> {
  const visit = async (key: string): Promise<void> => {
    for (const { runs, tags = {}, token } of effectsIn(await store.hash(key))) {
      const isFound = await isErased(runs, Object.entries(tags).map(hashOfTag));
      if (isFound && !dryRun) await store.commit({ writes: [["HDEL", key, token]] });
    }
  };
  for (const hashes of chunks(await store.members(store.keys.lost), 500))
    await Promise.all(hashes.map(store.keys.lostEffects).map(visit));
}
