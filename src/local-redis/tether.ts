import { spawn } from "node:child_process";

export interface TetheredServer {
  /** The server's own process, for a test to kill or pause. */
  pid: number;
  /** Resolves once the server is gone, whatever ended it. Its port and folder can then be used again. */
  exited: Promise<void>;
  stop: () => Promise<void>;
}

// Runs a server until stdin closes, then removes its scratch folder. The kernel closes that pipe however this
// process ends, even by SIGKILL, so no exit hook or signal handler is needed. CONT wakes a paused server to exit.
// Redis ignores the request while it writes its first AOF, so it is asked until it has gone.
const TETHER = `
scratch=$1; shift
exec 3<&0
"$@" & server=$!
{ read -r _ <&3; while kill "$server"; do kill -CONT "$server"; command -p sleep 1; done; } >/dev/null 2>&1 & watcher=$!
exec >/dev/null 2>&1
wait "$server"
kill "$watcher"
[ -z "$scratch" ] || command -p rm -rf "$scratch"
`;

const READY = /^(\d+):.* Ready to accept connections/m;

/** The arguments for `sh` that run a redis-server command line until stdin closes. */
export function tethered(server: string[], scratchDir = ""): string[] {
  // These come last and so win: `launch` reads the log, and a daemon would slip its tether.
  const foreground = ["--daemonize", "no", "--logfile", "", "--loglevel", "notice"];
  return ["-c", TETHER, "invoq-redis", scratchDir, ...server, ...foreground];
}

/**
 * Starts a tethered server and waits until its own log says that it is ready. A ping would prove less,
 * because some other Redis on the same port could answer it.
 */
export async function launch(program: string, args: string[]): Promise<TetheredServer> {
  // Detached, so that Ctrl-C reaches only the owner, which may need Redis while it shuts down.
  const child = spawn(program, args, { detached: true, windowsHide: true });
  const exited = new Promise<void>((resolve) => child.once("close", () => resolve()));

  const pid = await new Promise<number>((resolve, reject) => {
    let log = "";
    function read(chunk: Buffer): void {
      log += chunk.toString();
      const ready = READY.exec(log);
      if (!ready) return;
      for (const output of [child.stdout, child.stderr]) output.off("data", read).resume();
      resolve(Number(ready[1]));
    }
    for (const output of [child.stdout, child.stderr]) output.on("data", read);
    child.once("error", reject);
    child.once("close", () => reject(new Error(`Redis did not start: ${lastWords(log)}`)));
  });

  function stop(): Promise<void> {
    child.stdin.destroy();
    return exited;
  }
  return { pid, exited, stop };
}

function lastWords(log: string): string {
  return log.trim().split("\n").slice(-2).join(" ") || "it gave no reason.";
}
