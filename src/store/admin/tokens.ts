// The tokens of the HTTP API. Redis holds only a hash of each secret, so a copy of it opens nothing.
import { createHash } from "node:crypto";
import { z } from "zod";
import { timestamp } from "../../run/context.js";
import { NOW, Script, text } from "../redis/scripts.js";
import type { RunStore } from "../run-store.js";

export const RIGHTS = ["enqueue", "approve", "operate"] as const;
export type Right = (typeof RIGHTS)[number];

const stored = z.object({
  id: z.string(),
  /** The principal: who asks, sends or decides when this token is used. */
  name: z.string(),
  rights: z.array(z.enum(RIGHTS)),
  roles: z.array(z.string()),
  /** All that it may start. Null stands for every workflow that is not behind an approval. */
  workflows: z.array(z.string()).nullable().default(null),
  created_at: z.string(),
  expires_at: z.string().nullable().default(null),
});
export type Token = z.output<typeof stored>;

/** A secret is 256 random bits, so a fast hash without a salt is enough. */
function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

function decode(json: string): Token {
  return stored.parse(JSON.parse(json));
}

// Each of these two is audited only if it changes something, so it is safe to run twice.
const keep = new Script(
  text,
  `if redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[4]) == 1 then return redis.call('XADD', ARGV[2], '*', 'entry', ARGV[3]) end`,
);

const drop = new Script(
  text,
  `if redis.call('HDEL', KEYS[1], ARGV[1]) == 1 then return redis.call('XADD', ARGV[2], '*', 'entry', ARGV[3]) end`,
);

const time = new Script(z.number(), `${NOW} return now`);
const read = new Script(z.tuple([z.number(), text]), `${NOW} return { now, redis.call('HGET', KEYS[1], ARGV[1]) }`);

export function redisTime({ connection, keys }: RunStore): Promise<number> {
  return time.run(connection, keys.tokens, []);
}

export async function findToken(store: RunStore, secret: string): Promise<{ token: Token; expired: boolean } | null> {
  await store.checkFormat();
  const [now, json] = await read.run(store.connection, store.keys.tokens, [hashOf(secret)]);
  if (json === null) return null;
  const token = decode(json);
  return { token, expired: token.expires_at !== null && Date.parse(token.expires_at) <= now };
}

function auditEntry(type: string, at: string, by: string, { id, created_at, ...grant }: Token): string {
  return JSON.stringify({ type, at, run_id: null, by, token_id: id, ...grant });
}

export async function keepToken(store: RunStore, secret: string, token: Token, by: string): Promise<void> {
  await store.checkFormat();
  const { connection, keys } = store;
  const entry = auditEntry("token.created", token.created_at, by, token);
  await keep.run(connection, keys.tokens, [hashOf(secret), keys.audit, entry, JSON.stringify(token)]);
}

export async function tokensByHash(store: RunStore): Promise<Map<string, Token>> {
  await store.checkFormat();
  const all = await store.connection.use((redis) => redis.hgetall(store.keys.tokens));
  return new Map(Object.entries(all).map(([hash, json]) => [hash, decode(json)]));
}

export async function dropToken(store: RunStore, hash: string, token: Token, by: string): Promise<void> {
  const entry = auditEntry("token.revoked", timestamp(await redisTime(store)), by, token);
  await drop.run(store.connection, store.keys.tokens, [hash, store.keys.audit, entry]);
}
