import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { AbstractConnector, type RedisOptions } from "ioredis";
import type { Address, Sentinels } from "./sentinels.js";
import { withSni } from "./sni.js";

/**
 * Keeps a client, and each copy of it, on the primary that the sentinels name. While they name none, it has no socket:
 * a worker's commands wait, and a producer's are refused.
 */
export function connectorTo(sentinels: Sentinels, options: RedisOptions): NonNullable<RedisOptions["Connector"]> {
  const { tls, enableTLSForSentinelMode, family, disconnectTimeout = 2000 } = options;

  function open(address: Address): Socket {
    const place = { ...address, family };
    return tls && enableTLSForSentinelMode ? connectTls({ ...place, ...withSni(tls, address.host) }) : connect(place);
  }

  return class extends AbstractConnector {
    private attempt = new AbortController();

    constructor() {
      super(disconnectTimeout);
    }

    async connect(emit: (type: string, error: Error) => void): Promise<Socket> {
      const { signal } = (this.attempt = new AbortController());
      const report = (error: Error): void => emit("error", error);
      sentinels.on("problem", report);
      while (!sentinels.primary && !signal.aborted) await once(sentinels, "change", { signal }).catch(() => undefined);
      sentinels.off("problem", report);
      if (!sentinels.primary || signal.aborted) throw new Error("Connection is closed.");

      const socket = open(sentinels.primary);
      // Not `end`, which a silent primary never answers.
      const leave = (): void => void socket.destroy();
      sentinels.on("change", leave);
      socket.once("close", () => sentinels.off("change", leave));
      socket.once("error", (error) => (this.firstError = error));
      return (this.stream = socket);
    }

    override check({ role = "master" }: { role?: string }): boolean {
      return role === "master";
    }

    override disconnect(): void {
      this.attempt.abort();
      super.disconnect();
    }
  };
}
