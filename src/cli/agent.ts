import { Option, type Command } from "commander";
import type { CallOptions } from "../client/calls.js";
import { systemUser } from "../client/shapes.js";
import type { CallDocument } from "../host/effect-documents.js";
import { define, duration, list, print, readJson, withClient } from "./command.js";
import { EXIT } from "./exit.js";
import { fields, indent, inert, inertJson, paintStatus, place } from "./terminal.js";

type InvokeFlags = Omit<CallOptions, "input"> & { input?: string; detach?: boolean };

export function addAgentCommands(program: Command): void {
  const agent = program.command("agent").description("Call the agents in the workers' registry.");

  define(
    agent,
    "invoke <agent> <task>",
    "Call an agent, and roll the call back if it fails.",
    `agent invoke courier "Book a pickup" --input '{"order": "A-1"}'`,
  )
    .option("--input <json>", "JSON, @FILE, or - for standard input")
    .option("--timeout <duration>", "default: the agent's own, else 300 seconds", duration)
    .addOption(
      new Option("--on-fail <action>", "notify leaves the undoing to a person").choices(["rollback", "notify"]),
    )
    .option("--requires <a,b>", "capabilities that the agent must have", list)
    .option("--id <key>", "the same id with the same input gives the same call")
    .option("--as <name>", "who asks for it (default: the system user)")
    .option("--detach", "do not wait for the result")
    .action((id: string, task: string, { input, detach, ...options }: InvokeFlags, command: Command) => {
      const json = readJson("--input", input);
      return withClient(command, async (client) => {
        const handle = await client.invokeAgent(id, task, { as: systemUser(), ...options, input: json });
        const call = await (detach ? client.runs.showCall(handle.call_id) : handle.result());
        print(command, call, renderCall);
        if (detach || !call.error) return;
        console.error(`invoq: ${call.error.error_code}: ${inert(call.error.error_message)}`);
        process.exitCode = EXIT.failed;
      });
    });
}

export function renderCall(call: CallDocument): string {
  const { call_id, agent_id, state, status, result, error, rollback_status, rollback, handoff } = call;
  const left = rollback?.not_rolled_back ?? [];
  return [
    fields([
      ["Call", `${call_id}  ${paintStatus(status ?? state)}`],
      ["Agent", inert(agent_id)],
      ["Step", place(call.path, call.step)],
      ["Error", error && `${error.error_code}: ${inert(error.error_message)}`],
      ["Rollback", rollback_status && paintStatus(rollback_status)],
      ["Handoff", handoff],
    ]),
    status === "success" && inertJson(result, 2),
    left.length > 0 && `Not rolled back:\n${indent(left.map((effect) => inertJson(effect)).join("\n"))}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}
