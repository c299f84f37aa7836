// A namespace as plain Redis commands, which any version of Redis can play back.
const NAMESPACE = "NAMESPACE";

const READERS = {
  string: async (redis, key) => [["SET", key, await redis.get(key)]],
  hash: async (redis, key) => [["HSET", key, ...Object.entries(await redis.hgetall(key)).flat()]],
  list: async (redis, key) => [["RPUSH", key, ...(await redis.lrange(key, 0, -1))]],
  set: async (redis, key) => [["SADD", key, ...(await redis.smembers(key))]],
  zset: async (redis, key) => [["ZADD", key, ...(await redis.zrange(key, 0, -1, "WITHSCORES")).reverse()]],
  stream: async (redis, key) => (await redis.xrange(key, "-", "+")).map(([id, fields]) => ["XADD", key, id, ...fields]),
};

/** One command a line. It leaves out what would have expired, and what only says who was alive. */
export async function save(world) {
  const { redis, prefix, namespace } = world;
  const commands = [];
  for (const name of await world.keys()) {
    const key = `${prefix}:${name}`;
    if (/^worker|:events$/.test(name) || (await redis.pttl(key)) !== -1) continue;
    commands.push(...(await READERS[await redis.type(key)](redis, key)));
  }
  return commands.map((command) => `${JSON.stringify(command).replaceAll(namespace, NAMESPACE)}\n`).join("");
}

export async function load({ redis, namespace }, text) {
  for (const line of text.replaceAll(NAMESPACE, namespace).trim().split("\n")) await redis.call(...JSON.parse(line));
}
