import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { Client } from "../client/client.js";
import { systemUser } from "../client/shapes.js";
import { EVERY_ROLE } from "../client/tokens.js";
import { InvoqError } from "../errors.js";
import type { ProjectOptions } from "../runtime/project.js";
import { RIGHTS } from "../store/tokens.js";
import { define, globalsOf, print } from "./command.js";
import { port, toldToStop, withPort } from "./serve.js";
import { fields } from "./terminal.js";
import { withProject } from "./worker.js";

interface DevOptions extends ProjectOptions {
  port?: number;
  redisPort?: number;
  as?: string;
}

interface Addresses {
  console: string;
  redis: string;
}

type OnStop = (stop: () => unknown) => void;

const FOLDER = ".invoq";

export function addDevCommand(program: Command): void {
  const description = `Run a private Redis, a worker and the console, with their data in ${FOLDER}/.`;
  withPort(withProject(define(program, "dev", description, "dev", "dev --redis-port 6379 --as dana")))
    .option("--catalog <path>", "a folder of workflow files, or one file (default: catalog)")
    .option("--redis-port <n>", "the port of the private Redis (default: a free one)", port)
    .option("--as <name>", "whom the link signs in (default: the system user)")
    .action(async (options: DevOptions, command: Command) => {
      const { redis, namespace } = globalsOf(command);
      if (redis !== undefined) {
        throw new InvoqError(
          "invalid_input",
          `dev starts its own Redis; for yours, run "invoq worker" and "invoq serve"`,
        );
      }
      const told = toldToStop();
      const stops: (() => unknown)[] = [];
      try {
        print(command, await start(options, namespace, (stop) => stops.unshift(stop)), render);
        await told;
      } finally {
        for (const stop of stops) await stop();
      }
    });
}

async function start(options: DevOptions, namespace: string | undefined, onStop: OnStop): Promise<Addresses> {
  const { port, redisPort, as = systemUser(), ...project } = options;
  const [{ startLocalRedis }, { createWorker }, { startServer }] = await Promise.all([
    import("../local-redis/index.js"),
    import("../runtime/worker.js"),
    import("../server/server.js"),
  ]);
  onStop(claimFolder());
  const redis = await startLocalRedis({ dir: join(FOLDER, "redis"), port: redisPort });
  onStop(() => redis.stop());
  const connection = { redis: redis.url, namespace };

  const server = await startServer({ ...connection, port });
  onStop(() => server.close());
  const worker = await createWorker({ ...connection, ...project, grace: "5s" });
  onStop(() => worker.close());

  const client = new Client(connection, "cli");
  onStop(() => client.close());
  const { id, token } = await client.tokens.create(as, { rights: RIGHTS, roles: [EVERY_ROLE] });
  // It may have been revoked by hand.
  onStop(() => client.tokens.revoke(id).catch(() => undefined));
  // A browser never sends the fragment, so the token reaches no log.
  return { console: `${server.url}/#token=${token}`, redis: redis.url };
}

function render(addresses: Addresses): string {
  const lines = fields([
    ["Console", addresses.console],
    ["Redis", addresses.redis],
  ]);
  return `${lines}\n\nIn another terminal:\n  export REDIS_URL=${addresses.redis}\n  invoq run WORKFLOW --wait`;
}

/** Two Redis servers on one folder would ruin each other's files. Returns the way to let go of it. */
function claimFolder(): () => void {
  const file = join(FOLDER, "dev.pid");
  mkdirSync(FOLDER, { recursive: true, mode: 0o700 });
  writeFileSync(join(FOLDER, ".gitignore"), "*\n");
  const holder = Number(readFileSync(file, { encoding: "utf8", flag: "a+" }));
  if (holder > 0 && holder !== process.pid && isAlive(holder)) {
    const fix = `stop it, or remove ${file} if that is some other program`;
    throw new InvoqError("conflict", `invoq dev already runs in this folder, as process ${holder}; ${fix}`);
  }
  writeFileSync(file, String(process.pid));
  return () => rmSync(file, { force: true });
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
