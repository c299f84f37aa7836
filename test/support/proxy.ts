// Stands between a client and Redis on loopback, to make something happen at one exact command.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** Matches the commit that claims an effect. */
export const CLAIM = /"claim":"/;

export async function startProxy(redisUrl) {
  const sockets = new Set();
  const traffic = { sent: 0, received: 0 };
  let trap;
  let hook;
  let delay;
  const server = createServer((client) => {
    const redis = connect(Number(new URL(redisUrl).port), "127.0.0.1");
    const cut = () => (client.destroy(), redis.end());
    let onReply;
    client.on("data", (chunk) => {
      traffic.sent += chunk.length;
      if (onReply) return;
      if (hook?.pattern.test(chunk.toString("latin1"))) {
        const { action } = hook;
        hook = undefined;
        client.pause();
        return void action().then(() => (redis.write(chunk), client.resume()));
      }
      if (trap?.pattern.test(chunk.toString("latin1"))) {
        const { when, sprung } = trap;
        trap = undefined;
        onReply = () => (sprung(), cut());
        if (when === "before") return onReply();
      }
      if (delay?.pattern.test(chunk.toString("latin1"))) {
        const { action } = delay;
        delay = undefined;
        redis.pause();
        void action().then(() => redis.resume());
      }
      redis.write(chunk);
    });
    redis.on("data", (chunk) => (onReply ? onReply() : client.write(chunk)));
    redis.on("data", (chunk) => (traffic.received += chunk.length));
    for (const socket of [client, redis]) sockets.add(socket.on("error", cut).on("close", cut));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return {
    url: `redis://127.0.0.1:${server.address().port}`,
    /** The bytes that go to Redis, and come from it, while `action` runs. */
    async measure(action) {
      const before = { ...traffic };
      await action();
      return { sent: traffic.sent - before.sent, received: traffic.received - before.received };
    },
    /** Holds the next command that matches back until `action` is done. */
    before: (pattern, action) => void (hook = { pattern, action }),
    /** Lets it through, and holds its reply back instead. */
    beforeReply: (pattern, action) => void (delay = { pattern, action }),
    /** Cuts the connection `before` Redis gets the next command that matches, or `after`, and before its reply. */
    cut: (when, pattern, first = () => {}) =>
      new Promise((resolve) => (trap = { when, pattern, sprung: () => resolve(first()) })),
  };
}
