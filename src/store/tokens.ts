// The tokens of the HTTP API. Redis holds only a hash of each secret, so a copy of it opens nothing.
import { createHash } from "node:crypto";
import { z } from "zod";
import type { Store } from "./store.js";

export const RIGHTS = ["enqueue", "approve", "operate"] as const;
export type Right = (typeof RIGHTS)[number];

const stored = z.object({
  id: z.string(),
  /** The principal: who asks, sends or decides when this token is used. */
  name: z.string(),
  rights: z.array(z.enum(RIGHTS)),
  roles: z.array(z.string()),
  created_at: z.string(),
});
export type Token = z.output<typeof stored>;

/** A secret is 256 random bits, so a fast hash without a salt is enough. */
function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

function decode(json: string): Token {
  return stored.parse(JSON.parse(json));
}

export async function keepToken(store: Store, secret: string, token: Token): Promise<void> {
  await store.checkFormat();
  await store.connection.use((redis) => redis.hset(store.keys.tokens, hashOf(secret), JSON.stringify(token)));
}

export async function findToken(store: Store, secret: string): Promise<Token | null> {
  await store.checkFormat();
  const json = await store.connection.use((redis) => redis.hget(store.keys.tokens, hashOf(secret)));
  return json === null ? null : decode(json);
}

export async function tokensByHash(store: Store): Promise<Map<string, Token>> {
  await store.checkFormat();
  const all = await store.connection.use((redis) => redis.hgetall(store.keys.tokens));
  return new Map(Object.entries(all).map(([hash, json]) => [hash, decode(json)]));
}

export async function dropToken({ connection, keys }: Store, hash: string): Promise<void> {
  await connection.use((redis) => redis.hdel(keys.tokens, hash));
}
