import { randomBytes } from "node:crypto";

const PROCESS = randomBytes(9).toString("base64url");
let made = 0;

/** No process has made it before. It is no secret, and is shorter and cheaper than a UUID. */
export function uniqueToken(): string {
  return PROCESS + (made++).toString(36);
}
