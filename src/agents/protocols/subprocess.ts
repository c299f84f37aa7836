// A program that serves one request: without a shell, in a clean environment and in a process group of its own.
import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Readable, type Writable } from "node:stream";
import { within } from "../../util/timing.js";
import { Stop } from "../protocol.js";
import { killGroup, startWatchdog, type Watchdog } from "./process-group.js";

const INHERITED = ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_ALL"];
const STDERR_KEPT = 16 * 1024;
/** From SIGTERM to SIGKILL. The rollback waits 5 seconds for a call that was told to stop. */
const GRACE_MS = 2000;
/** A worker that is letting go of the call cannot hold the rollback back. */
const HURRIED_GRACE_MS = 100;
/** A process that has left the group can keep the pipes open for ever. */
const DRAIN_MS = 250;

export interface Surroundings {
  /** Where `cwd` and a relative path to the program start from. */
  folder: string;
  cwd?: string | undefined;
  env?: NodeJS.ProcessEnv | undefined;
}

export interface Exit {
  /** Null when a signal ended it. */
  code: number | null;
  /** Such as "it exited with status 3". */
  description: string;
  /** It was still running when it was told to stop. */
  stopped: boolean;
}

export class Subprocess {
  readonly stdin: Writable;
  readonly stdout = new Readable({ read: () => undefined });
  /** The end of what it has written there. */
  stderr = "";
  /** Resolves once the whole group is dead and `stdout` has ended. */
  readonly ended: Promise<Exit>;
  private killing: Promise<void> | undefined;

  /** Rejects only if the program never ran. It is stopped when the signal is aborted. */
  static async start(
    argv: string[],
    { folder, cwd = ".", env }: Surroundings,
    signal: AbortSignal,
  ): Promise<Subprocess> {
    const [name = "", ...args] = argv;
    const workingFolder = resolve(folder, cwd);
    // `spawn` would blame the program.
    if (!existsSync(workingFolder)) throw new Error(`its cwd, ${cwd}, does not exist`);
    const inherited = Object.fromEntries(INHERITED.map((variable) => [variable, process.env[variable]]));
    const options = { cwd: workingFolder, env: { ...inherited, ...env }, detached: true };

    const watchdog = await startWatchdog();
    try {
      signal.throwIfAborted();
      const child = spawn(name.includes("/") ? resolve(folder, name) : name, args, options);
      if (child.pid === undefined) throw (await once(child, "error"))[0];
      watchdog.guard(child.pid);
      return new Subprocess(child, child.pid, watchdog, signal);
    } catch (error) {
      watchdog.dismiss();
      throw error;
    }
  }

  private constructor(
    child: ChildProcessWithoutNullStreams,
    readonly pid: number,
    watchdog: Watchdog,
    signal: AbortSignal,
  ) {
    // It need not read its input.
    this.stdin = child.stdin.on("error", () => undefined);
    child.stdout.on("data", (chunk) => this.stdout.push(chunk));
    this.stdout.on("close", () => child.stdout.destroy());
    child.stderr
      .setEncoding("utf8")
      .on("data", (text: string) => (this.stderr = (this.stderr + text).slice(-STDERR_KEPT)));

    const stop = (): void => void this.stop(graceFor(signal.reason));
    signal.addEventListener("abort", stop);
    this.ended = this.clearUpAfter(child).finally(() => {
      signal.removeEventListener("abort", stop);
      watchdog.dismiss();
    });
  }

  stop(graceMs = GRACE_MS): Promise<void> {
    return (this.killing ??= killGroup(this.pid, graceMs));
  }

  private async clearUpAfter(child: ChildProcessWithoutNullStreams): Promise<Exit> {
    const drained = new Promise((resolve) => child.once("close", resolve));
    await once(child, "exit");
    const stopped = this.killing !== undefined;
    await this.stop();
    await within(DRAIN_MS, drained);
    for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
    this.stdout.push(null);
    const { exitCode: code, signalCode } = child;
    const description =
      code === null ? `it was killed by ${signalCode ?? "a signal"}` : `it exited with status ${code}`;
    return { code, description, stopped };
  }
}

function graceFor(reason: unknown): number {
  const lettingGo = reason instanceof Stop && (reason.why === "shutdown" || reason.why === "lock_lost");
  return lettingGo ? HURRIED_GRACE_MS : GRACE_MS;
}
