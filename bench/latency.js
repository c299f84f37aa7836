// node latency.js URL MS: a way to that Redis on which each request takes this much longer, as on a network.
import { connect, createServer } from "node:net";

const [url, ms] = process.argv.slice(2);
const server = createServer({ noDelay: true }, (client) => {
  const redis = connect({ port: Number(new URL(url).port), host: "127.0.0.1", noDelay: true });
  client.on("data", (chunk) => setTimeout(() => redis.write(chunk), Number(ms)));
  redis.pipe(client);
  for (const socket of [client, redis])
    socket.on("error", () => {}).on("close", () => (client.destroy(), redis.destroy()));
});
server.listen(0, "127.0.0.1", () => process.send(`redis://127.0.0.1:${server.address().port}`));
process.on("disconnect", () => process.exit());
