// Reads a run's record, or as much of it as a transition has asked for.
import { z } from "zod";
import { Table } from "../engine/cells.js";
import type { Run } from "../host/run.js";
import type { Connection } from "./connection.js";
import type { Keys } from "./keys.js";
import { NOW, Script, text } from "./scripts.js";
import type { Store } from "./store.js";

export const heads = new Table<Run>("head");

/** A record at one revision. */
export interface Snapshot {
  rev: number;
  head: string;
  cells: Map<string, string | null>;
  whole: boolean;
}

export interface Reading {
  /** Null when there is no such run. */
  snapshot: Snapshot | null;
  now: number;
  currentVersion: string | null;
}

// A reader that holds the latest revision is sent only the cells that it lacks.
const script = new Script(
  z.tuple([z.number(), text, text, z.array(text)]),
  `${NOW}
local rev = redis.call('HGET', KEYS[1], 'rev')
local fields = {}
if rev and ARGV[3] == 'whole' then
  fields = redis.call('HGETALL', KEYS[1])
elseif rev then
  if rev ~= ARGV[2] then fields = { 'head', redis.call('HGET', KEYS[1], 'head') } end
  for at = 4, #ARGV do
    fields[#fields + 1] = ARGV[at]
    fields[#fields + 1] = redis.call('HGET', KEYS[1], ARGV[at])
  end
end
return { now, redis.call('GET', ARGV[1]), rev, fields }`,
);

export async function read(
  connection: Connection,
  keys: Keys,
  runId: string,
  known: Snapshot | null,
  wanted: string[] | "whole",
): Promise<Reading> {
  const whole = wanted === "whole";
  const args = [keys.current, known?.rev ?? 0, ...(whole ? ["whole"] : ["some", ...wanted])];
  const [now, currentVersion, rev, fields] = await script.run(connection, keys.run(runId), args);
  if (rev === null) return { snapshot: null, now, currentVersion };

  const same = !whole && known?.rev === Number(rev);
  const snapshot: Snapshot = same ? known : { rev: Number(rev), head: "", cells: new Map(), whole };
  for (let at = 0; at < fields.length; at += 2) {
    const [name, value = null] = [fields[at] ?? "", fields[at + 1]];
    if (name === "head") snapshot.head = value ?? "";
    else snapshot.cells.set(name, value);
  }
  return { snapshot, now, currentVersion };
}

/** Null when there is no such run. */
export async function readHead({ connection, keys }: Store, runId: string): Promise<Run | null> {
  const head = await connection.use((redis) => redis.hget(keys.run(runId), "head"));
  return head === null ? null : heads.decode(head);
}
