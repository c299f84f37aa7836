import type { Socket } from "node:net";
import { AbstractConnector } from "ioredis";

const sockets = new WeakMap<AbstractConnector, Socket | null | undefined>();

/**
 * ioredis listens for a socket's first error only. A failed TLS handshake can raise a second, which would end the
 * process. No option reaches the connections that a cluster makes for itself, so this is set on all connectors.
 */
export function ignoreLaterSocketErrors(): void {
  Object.defineProperty(AbstractConnector.prototype, "stream", {
    configurable: true,
    get(this: AbstractConnector): Socket | null | undefined {
      return sockets.get(this);
    },
    set(this: AbstractConnector, socket: Socket | null | undefined) {
      socket?.on("error", () => undefined);
      sockets.set(this, socket);
    },
  });
}
