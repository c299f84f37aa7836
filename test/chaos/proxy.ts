// A loopback link to Redis that can be cut.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

export async function startProxy(redisPort) {
  const sockets = new Set();
  let cuts = 0;
  const server = createServer({ noDelay: true }, (near) => {
    if (cuts > 0) return void near.destroy();
    sockets.add(near);
    pipeline(near, connect({ port: redisPort, host: "127.0.0.1", noDelay: true }), near, () => sockets.delete(near));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `redis://127.0.0.1:${server.address().port}`,
    /** Drops every connection with whatever is on its way, and turns new ones away for a while. */
    async cut(lastsMs) {
      cuts++;
      for (const socket of sockets) socket.destroy();
      await sleep(lastsMs);
      cuts--;
    },
  };
}
