import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";

interface RunOptions {
  env?: NodeJS.ProcessEnv;
  timeoutMs?: number;
}

/** The path of the first of these programs that is on PATH. */
export function findOnPath(...names: string[]): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return names.flatMap((name) => folders.map((folder) => resolve(folder, name))).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Runs a program quietly to its end. A failure carries the program's last words. */
export function run(program: string, args: string[], { env, timeoutMs = 300_000 }: RunOptions = {}): Promise<void> {
  return new Promise((succeed, fail) => {
    execFile(program, args, { env: { ...process.env, ...env }, timeout: timeoutMs }, (error, _stdout, stderr) => {
      if (error) fail(new Error(error.killed ? `${program} timed out` : lastLine(stderr || error.message)));
      else succeed();
    });
  });
}

export function succeeds(program: string, args: string[], options?: RunOptions): Promise<boolean> {
  return run(program, args, options).then(
    () => true,
    () => false,
  );
}

function lastLine(text: string): string {
  return text.trim().split("\n").at(-1) ?? "";
}
