import type { Command } from "commander";
import type { AgentDocument } from "../../client/agents.js";
import type { FailOptions } from "../../client/call-reports.js";
import type { CallOptions } from "../../client/calls.js";
import { systemUser } from "../../client/shapes.js";
import { messageOf } from "../../errors.js";
import type { CallDocument } from "../../run/documents/effects.js";
import { define, duration, list, print } from "../command.js";
import type { RunDocument } from "../../run/documents/run.js";
import { renderWaits } from "../run-view.js";
import { EXIT } from "../exit.js";
import { complain, fields, indent, inert, inertJson, paintStatus, paragraphs, place, table } from "../terminal.js";

type InvokeFlags = CallOptions & { detach?: boolean; files: boolean };

export function addAgentCommands(program: Command): void {
  const agent = program.command("agent").description("Call the agents in the workers' registry.");

  define(agent, "invoke <agent> <task>", "Call an agent, and roll the call back if it fails.")
    .examples(`agent invoke courier "Book a pickup" --input '{"order": "A-1"}'`)
    .json("input")
    .option("--timeout <duration>", "default: the agent's own, else 300 seconds", duration)
    .choice("--on-fail <action>", "notify leaves the undoing to a person", ["rollback", "notify"])
    .option("--requires <a,b>", "capabilities that the agent must have", list)
    .option("--id <key>", "the same id with the same input gives the same call")
    .actor("who asks for it")
    .option("--handoff <id>", "go on from another agent's handoff, such as H-001")
    .option("--detach", "do not wait for the result")
    .option("--no-files", "write nothing under .agent/")
    .withClient(async (client, id: string, task: string, { detach, files, ...options }: InvokeFlags) => {
      const handle = await client.invokeAgent(id, task, { as: systemUser(), ...options });
      if (detach) {
        print(await client.runs.showCall(handle.call_id), renderCall);
        return;
      }
      const call = await handle.settled();
      if (call.state !== "done") {
        const run = await client.runs.show(call.run_id);
        print(call, () => renderCallOf(run, call));
        complain(`the call is suspended; "invoq runs show ${run.run_id}" says what to do`);
        process.exitCode = EXIT.needsPerson;
        return;
      }
      // The call has happened, so a folder that cannot be written must not make it look as if it had not.
      if (files) await client.runs.export(call.run_id).catch((error: unknown) => complain(messageOf(error)));
      print(call, renderCall);
      if (!call.error) return;
      complain(`${call.error.error_code}: ${call.error.error_message}`);
      process.exitCode = EXIT.failed;
    });

  define(agent, "list", "List the agents, and whether they are in service.")
    .examples("agent list")
    .answer((client) => client.agents.list(), renderAgents);

  define(agent, "status <agent> <status>", "Take an agent out of service on all workers, or put it back.")
    .examples("agent status courier paused", "agent status courier available")
    .answer((client, id: string, status: string) => client.agents.status(id, status), renderAgents);

  define(agent, "complete <call>", "Give the result of a call that was accepted with a 202.")
    .examples(`agent complete call_k3v9 --result '{"booking": "P-1"}'`)
    .json("result")
    .answer((client, id: string, { result }: { result?: unknown }) => client.agents.complete(id, result), renderCall);

  define(agent, "fail <call>", "Say that such a call has failed, which rolls it back.")
    .examples(`agent fail call_k3v9 --message "No van"`)
    .option("--message <text>", "why")
    .json("result", "what the agent has to add, such as side_effects")
    .answer((client, id: string, options: FailOptions) => client.agents.fail(id, options), renderCall);
}

function renderAgents(agents: AgentDocument | AgentDocument[]): string {
  const rows = [agents].flat().map(({ id, status, protocol, can_roll_back, capabilities }) => ({
    AGENT: inert(id),
    STATUS: paintStatus(status),
    PROTOCOL: protocol ?? "",
    ROLLBACK: can_roll_back === null ? "" : can_roll_back ? "yes" : "no",
    CAPABILITIES: inert(capabilities.join(", ")),
  }));
  return table(rows, "No worker has published an agent.");
}

/** A call that is not done says nothing of why, so its run does. */
export function renderCallOf(run: RunDocument, call: CallDocument): string {
  if (call.state === "done") return renderCall(call);
  const isSuspended = run.waiting_for.some(
    ({ kind, step }) => kind === "suspension" && (run.agent_id !== null || step === call.step),
  );
  return [renderCall(call, isSuspended ? "suspended" : call.state), ...renderWaits(run)].join("\n\n");
}

function renderCall(call: CallDocument, state: string = call.state): string {
  const { call_id, agent_id, status, result, error, rollback_status, rollback, handoff } = call;
  const left = rollback?.not_rolled_back ?? [];
  return paragraphs(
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
  );
}
