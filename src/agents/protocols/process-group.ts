// Keeps a program, and whatever it forks, from outliving its call or its worker.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 10;
/** A killed process runs no more, but stays in its group until someone reaps it, which in a container may be never. */
const REAP_MS = 500;

// The kernel closes the pipe however the worker ends, even by SIGKILL.
const WATCHDOG = 'read -r group && { read -r _; kill -s KILL -- "-$group"; }';

export interface Watchdog {
  /** The group will be killed if this process dies. */
  guard: (group: number) => void;
  dismiss: () => void;
}

export async function startWatchdog(): Promise<Watchdog> {
  // Detached, so that a signal to the worker's own group spares it.
  const shell = spawn("/bin/sh", ["-c", WATCHDOG], { detached: true, env: {}, stdio: ["pipe", "ignore", "ignore"] });
  await once(shell, "spawn");
  shell.stdin.on("error", () => undefined);
  return { guard: (group) => void shell.stdin.write(`${group}\n`), dismiss: () => void shell.kill("SIGKILL") };
}

export async function killGroup(group: number, graceMs: number): Promise<void> {
  if (!(await diesOf("SIGTERM", group, graceMs))) await diesOf("SIGKILL", group, REAP_MS);
}

async function diesOf(signal: NodeJS.Signals, group: number, withinMs: number): Promise<boolean> {
  const deadline = performance.now() + withinMs;
  for (let alive = reaches(signal, group); alive; alive = reaches(0, group)) {
    if (performance.now() >= deadline) return false;
    await sleep(POLL_MS);
  }
  return true;
}

function reaches(signal: NodeJS.Signals | 0, group: number): boolean {
  try {
    return process.kill(-group, signal);
  } catch {
    return false;
  }
}
