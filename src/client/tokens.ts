import { randomBytes } from "node:crypto";
import { z } from "zod";
import { InvoqError } from "../errors.js";
import { timestamp } from "../host/host.js";
import { name, parse } from "../options.js";
import type { Store } from "../store/store.js";
import { dropToken, findToken, keepToken, RIGHTS, tokensByHash, type Right, type Token } from "../store/tokens.js";
import { notFound } from "./resolve.js";

export interface Grant {
  rights: readonly Right[];
  /** The approvals that it may decide, besides those that name no role. `*` stands for every role. */
  roles?: readonly string[] | undefined;
}

export const EVERY_ROLE = "*";

const TOKEN = { noun: "token", list: "tokens list" };
// The server joins a name and an idempotency key with a slash.
const principal = name.regex(/^[^/\p{C}]*$/u, "must not contain a slash or a control character");
const grant = z
  .strictObject({
    rights: z.array(z.enum(RIGHTS)).min(1, `give at least one of ${RIGHTS.join(", ")}`),
    roles: z.array(name).default([]),
  })
  .refine(({ rights, roles }) => roles.length === 0 || rights.includes("approve"), {
    error: "roles are for approving; add the right 'approve', or leave them out",
  });

export class Tokens {
  /** @internal */
  constructor(private readonly store: Store) {}

  /** `token` is the secret. It is returned only here, and cannot be read again. */
  async create(name: string, options: Grant): Promise<Token & { token: string }> {
    const created = {
      id: `tok_${randomBytes(6).toString("hex")}`,
      name: parse(principal, name, "name"),
      ...parse(grant, options),
      created_at: timestamp(Date.now()),
    };
    const token = `invoq_${randomBytes(32).toString("base64url")}`;
    await keepToken(this.store, token, created);
    return { ...created, token };
  }

  /** Oldest first. */
  async list(): Promise<Token[]> {
    const tokens = await tokensByHash(this.store);
    return [...tokens.values()].sort((a, b) => a.created_at.localeCompare(b.created_at));
  }

  /** @internal Null unless the secret is that of a token which has not been revoked. */
  identify(secret: string): Promise<Token | null> {
    return findToken(this.store, secret);
  }

  /** Holds from the next request on, on every server. */
  async revoke(id: string): Promise<Token> {
    const matches = [...(await tokensByHash(this.store))].filter(([, token]) => token.id.startsWith(id));
    const [match, another] = /^tok_./.test(id) ? matches : [];
    if (!match) throw notFound(TOKEN, id);
    if (another) throw new InvoqError("invalid_input", `more than one token starts with "${id}"; give more of its id`);
    const [hash, token] = match;
    await dropToken(this.store, hash);
    return token;
  }
}
