// ioredis's two clients, as invoq needs them.
import { Cluster, Redis } from "ioredis";

export type RedisClient = Redis | Cluster;

const BATCH_BYTES = 16 * 1024;
const closed = new WeakSet<RedisClient>();

/** For good, and with the copies that BullMQ has made of it. */
export function closeClient(client: RedisClient): void {
  closed.add(client);
  client.disconnect();
}

/** BullMQ reconnects a paused worker's copy, even once that worker is closed. That would keep the process alive. */
function tiedTo<Copy extends RedisClient>(original: RedisClient, copy: Copy): Copy {
  copy.on("error", () => undefined);
  for (const event of ["connecting", "reconnecting"]) copy.on(event, () => closed.has(original) && copy.disconnect());
  return copy;
}

export class NodeClient extends Redis {
  /** Writes the commands of one tick together. A write for each is most of what a command costs, on both sides. */
  override sendCommand(...args: Parameters<Redis["sendCommand"]>): unknown {
    const { stream, status } = this;
    if (status !== "ready") return super.sendCommand(...args);
    if (stream.writableCorked === 0) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    const reply = super.sendCommand(...args);
    // Redis should not be idle while the rest is being made.
    if (stream.writableLength > BATCH_BYTES) stream.uncork();
    return reply;
  }

  override duplicate: Redis["duplicate"] = (...args) => tiedTo(this, super.duplicate(...args));
}

export class ClusterClient extends Cluster {
  override duplicate: Cluster["duplicate"] = (...args) => tiedTo(this, super.duplicate(...args));
}
