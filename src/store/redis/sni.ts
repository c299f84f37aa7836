// Node sends no server name unless it is given one, and hosted services route by it.
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import type { Redis, RedisOptions } from "ioredis";

/** A `servername` of the user's stays. The standard allows no IP address as one. */
export function withSni(tls: RedisOptions["tls"], host = "localhost"): ConnectionOptions {
  // For a rediss:// URL, ioredis sets `tls` to true.
  return { ...(!isIP(host) && { servername: host }), ...(typeof tls === "object" && tls) };
}

/** For a client that has yet to connect. */
export function sendSni({ options }: Redis): void {
  if (options.tls) options.tls = withSni(options.tls, options.host);
}
