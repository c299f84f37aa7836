// An agent that is a program: the request on stdin, the reply on stdout, and the exit status says how it went.
import { buffer } from "node:stream/consumers";
import { messageOf } from "../../errors.js";
import { member, type JsonObject } from "../../util/json.js";
import { TASK, type ReachBy } from "../entry.js";
import type { Endpoints, Reply, Send } from "../protocol.js";
import { bounded, parseBody, replyOf } from "./body.js";
import { Subprocess } from "./subprocess.js";

export function cliEndpoints(
  { entry_point, rollback_endpoint, status_endpoint, cwd, env }: ReachBy<"cli">,
  folder: string,
): Endpoints {
  // A call whose rollback would be refused must not start either.
  const exposed = [entry_point, rollback_endpoint ?? [], status_endpoint ?? []].some(takesTaskAmongFlags);
  const to =
    (argv: string[]): Send =>
    async (request, { signal, traceParent }) => {
      const task = taskOf(request);
      if (exposed && task.startsWith("-")) return { kind: "refused", message: WOULD_BE_A_FLAG };
      const words = argv.map((word) => (word === TASK ? task : word));
      const tracing = traceParent && { TRACEPARENT: traceParent.traceparent, TRACESTATE: traceParent.tracestate };
      return Subprocess.start(words, { folder, cwd, env: { ...tracing, ...env } }, signal).then(
        (program) => ask(program, request, signal),
        (error: unknown) => ({ kind: "unreachable", message: messageOf(error) }),
      );
    };
  return {
    call: to(entry_point),
    rollBack: rollback_endpoint ? to(rollback_endpoint) : null,
    status: status_endpoint && to(status_endpoint),
  };
}

const WOULD_BE_A_FLAG = `a task that starts with "-" would be read as a flag; reword it, or put "--" before "${TASK}" in the registry`;

function takesTaskAmongFlags(argv: string[]): boolean {
  return argv.find((word) => word === "--" || word === TASK) === TASK;
}

function taskOf(request: JsonObject): string {
  const task = member(request, "task");
  return typeof task === "string" ? task : "";
}

async function ask(program: Subprocess, request: JsonObject, signal: AbortSignal): Promise<Reply> {
  program.stdin.end(`${JSON.stringify(request)}\n`);
  const output = buffer(bounded(program.stdout));
  const overflow = await output.then(() => null, messageOf);
  if (overflow !== null) void program.stop();
  const { code, description, stopped } = await program.ended;
  const { stderr } = program;
  if (overflow !== null) return { kind: "error", message: overflow, stderr };
  if (code === null) return { kind: "lost", message: stopped ? messageOf(signal.reason) : description, stderr };

  const reply = await replyOf(code === 0 ? null : description, async () => parseBody(await output));
  // Exiting with 0 on SIGTERM does not mean that the work is done. Its last words may still list what it did.
  if (stopped) return { ...reply, kind: "lost", message: messageOf(signal.reason), stderr };
  return reply.kind === "error" ? { ...reply, stderr } : reply;
}
