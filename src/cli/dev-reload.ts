// Keeps one worker running on the latest version of the project that is valid.
import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { watch } from "chokidar";
import { z } from "zod";
import { InvoqError, messageOf } from "../errors.js";
import { inert } from "./terminal.js";

const SOURCE_FILE = /\.(ya?ml|[cm]?[jt]s)$|(^|[\\/])schemas[\\/].*\.json$/;
/** An editor saves a file in several steps, and a checkout saves many. */
const QUIET_MS = 150;

const report = z.object({ problem: z.string().nullable() });

export interface DevProject {
  catalog?: string | undefined;
  handlers?: string | undefined;
  registry?: string | undefined;
}

type Stop = () => Promise<unknown>;

async function startWorker(options: object): Promise<Stop> {
  const child = fork(new URL("dev-worker.js", import.meta.url), [JSON.stringify(options)], {
    stdio: ["ignore", 2, 2, "ipc"],
  });
  const exited = once(child, "exit");
  const stop = (): Promise<unknown> => (child.connected && child.disconnect(), exited);
  const { problem } = await Promise.race([
    once(child, "message").then(([message]) => report.parse(message)),
    exited.then(() => ({ problem: "the worker ended while it was loading the project" })),
  ]);
  if (problem === null) return stop;
  await stop();
  throw new InvoqError("invalid_catalog", problem);
}

/** Rejects if the project is faulty now. Later faults are printed, and the last good version goes on. */
export async function keepWorking(project: DevProject, connection: object): Promise<Stop> {
  const start = (): Promise<Stop> => startWorker({ ...project, ...connection });
  const named = [project.catalog, project.handlers, project.registry ?? ".agent/agents/registry.yaml"];
  const roots = [".", ...named].flatMap((path) => (path !== undefined && existsSync(path) ? resolve(path) : []));
  const watcher = watch(roots, {
    ignoreInitial: true,
    ignored: (path, stats) =>
      !roots.includes(path) &&
      (/^(\.|node_modules$)/.test(basename(path)) || (stats?.isFile() === true && !SOURCE_FILE.test(path))),
  }).on("error", (error) => say(`some edits may go unnoticed: ${messageOf(error)}`));
  await new Promise<void>((ready) => watcher.once("ready", ready));

  let current = start();
  const reload = async (stopOld: Stop): Promise<Stop> => {
    try {
      const stopNew = await start();
      await stopOld();
      say("reloaded");
      return stopNew;
    } catch (error) {
      say(`${messageOf(error)}\nnot reloaded, so the version before goes on`);
      return stopOld;
    }
  };
  let timer: NodeJS.Timeout | undefined;
  watcher.on("all", (_, path) => {
    if (!SOURCE_FILE.test(path) || path.endsWith(".d.ts")) return;
    clearTimeout(timer);
    timer = setTimeout(() => (current = current.then(reload)), QUIET_MS);
  });
  const stopWatching = (): Promise<void> => (clearTimeout(timer), watcher.close());

  await current.catch(async (error: unknown) => {
    current.catch(() => undefined);
    await stopWatching();
    throw error;
  });
  return async () => {
    await stopWatching();
    await (
      await current
    )();
  };
}

function say(text: string): void {
  for (const line of text.split("\n")) console.error(`invoq: ${inert(line)}`);
}
