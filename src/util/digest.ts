import { hash } from "node:crypto";
import canonicalize from "canonicalize";

/** The RFC 8785 form of a JSON value. */
export function canonical(value: unknown): string {
  return canonicalize(value) ?? "null";
}

/** SHA-256 of the canonical form, as lowercase hex. */
export function digest(value: unknown): string {
  return hash("sha256", canonical(value));
}
