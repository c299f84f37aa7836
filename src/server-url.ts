import type { Server } from "node:http";

export function urlOf(http: Server): string {
  const bound = http.address();
  if (bound === null || typeof bound === "string") throw new Error("a TCP server has no port");
  return `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`;
}
