import { randomBytes, randomInt } from "node:crypto";

const PROCESS = randomBytes(9).toString("base64url");
let made = 0;

/** No process has made it before. It is no secret, and is shorter and cheaper than a UUID. */
export function uniqueToken(): string {
  return PROCESS + (made++).toString(36);
}

// Without i, l, o and u, which are misread.
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";

export function newRunId(): string {
  return `run_${Array.from({ length: 16 }, () => ALPHABET.charAt(randomInt(32))).join("")}`;
}
