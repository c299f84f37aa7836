import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { reasonOf } from "./options.js";

export const LOOPBACK = "127.0.0.1";

/** Checks that nothing listens on the wanted port, or picks such a port. */
export async function freePort(wanted = 0): Promise<number> {
  const probe = createServer();
  try {
    await once(probe.listen(wanted, LOOPBACK), "listening");
  } catch (cause) {
    throw new Error(`Redis cannot use port ${wanted} (${reasonOf(cause)}). Choose another port.`, { cause });
  }
  const address = probe.address();
  await once(probe.close(), "close");
  if (address === null || typeof address === "string") throw new Error("A TCP server has no port.");
  return address.port;
}

export async function opensWithin(port: number, timeoutMs: number): Promise<boolean> {
  const deadline = Date.now() + timeoutMs;
  while (!(await isOpen(port))) {
    if (Date.now() >= deadline) return false;
    await sleep(50);
  }
  return true;
}

async function isOpen(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  try {
    await once(socket, "connect");
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
