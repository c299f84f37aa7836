// The tokens of the HTTP API. Redis holds only a hash of each secret, so a copy of it opens nothing.
import { createHash } from "node:crypto";
import { z } from "zod";
import { timestamp } from "../../run/context.js";
import type { RunStore, Write } from "../../store/run-store.js";
import { auditing } from "./audit.js";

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

export async function findToken(store: RunStore, secret: string): Promise<{ token: Token; expired: boolean } | null> {
  await store.checkFormat();
  const [json, now] = await Promise.all([store.field(store.keys.tokens, hashOf(secret)), store.now()]);
  if (json === null) return null;
  const token = decode(json);
  return { token, expired: token.expires_at !== null && Date.parse(token.expires_at) <= now };
}

function auditingToken(
  store: RunStore,
  type: string,
  at: string,
  by: string,
  { id, created_at, ...grant }: Token,
): Write[] {
  return auditing(store, { type, at, run_id: null, by, token_id: id, ...grant });
}

export async function keepToken(store: RunStore, secret: string, token: Token, by: string): Promise<void> {
  await store.checkFormat();
  const storing: Write = ["HSET", store.keys.tokens, hashOf(secret), JSON.stringify(token)];
  await store.commit({ writes: [storing, ...auditingToken(store, "token.created", token.created_at, by, token)] });
}

export async function tokensByHash(store: RunStore): Promise<Map<string, Token>> {
  await store.checkFormat();
  return new Map(Object.entries(await store.hash(store.keys.tokens)).map(([hash, json]) => [hash, decode(json)]));
}

/** Of two who revoke it at once, only one is audited. */
export async function dropToken(store: RunStore, hash: string, token: Token, by: string): Promise<void> {
  const { tokens } = store.keys;
  const [expected, now] = await Promise.all([store.field(tokens, hash), store.now()]);
  if (expected === null) return;
  const writes: Write[] = [["HDEL", tokens, hash], ...auditingToken(store, "token.revoked", timestamp(now), by, token)];
  await store.commit({ guards: [{ read: ["HGET", tokens, hash], expected }], writes });
}
