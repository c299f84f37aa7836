import { spawn } from "node:child_process";
import { once } from "node:events";

// As a user's terminal would have it: without the variables of the npm script that started this, or another Redis.
export const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache|userconfig))|INVOQ_|REDIS_URL$|NODE_PATH$)/.test(name),
  ),
);

/** Only to end a command that hangs. A server gets no limit, since it lasts as long as the pages that use it. */
const COMMAND_LIMIT_MS = 240_000;

export function start(cwd, command, timeout?) {
  console.log(`$ ${command}`);
  const child = spawn("bash", ["-c", command], { cwd, env, stdio: ["ignore", "pipe", "pipe"], timeout });
  const running = {
    child,
    stdout: "",
    stderr: "",
    ended: false,
    exited: once(child, "close").then(([code]) => ((running.ended = true), code)),
  };
  for (const stream of ["stdout", "stderr"]) child[stream].on("data", (text) => (running[stream] += text));
  return running;
}

/** Runs commands in a folder, and returns what they print. */
export function shellIn(cwd) {
  return async (command, expected = 0) => {
    const running = start(cwd, command, COMMAND_LIMIT_MS);
    const code = await running.exited;
    if (code === expected) return running.stdout;
    throw new Error(`${command} ended with ${code}, not ${expected}:\n${running.stdout}${running.stderr}`);
  };
}
