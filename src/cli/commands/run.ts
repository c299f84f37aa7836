import type { Command } from "commander";
import type { Client } from "../../client/client.js";
import type { InvokeOptions, RunHandle } from "../../client/invoke.js";
import { systemUser } from "../../client/shapes.js";
import { unlessGone } from "../../errors.js";
import { PRIORITIES, type Tags } from "../../run/run.js";
import { addTag } from "../bulk.js";
import { define, duration, durationWithUnit, print } from "../command.js";
import { follow } from "../live.js";

type RunFlags = InvokeOptions & { input?: unknown; wait?: boolean; tag?: Tags };

export function addRunCommand(program: Command): void {
  define(program, "run <workflow>", "Enqueue a run.")
    .examples(
      `run refund --input '{"order": "A-1"}' --id refund-A-1`,
      "run refund --input @order.json --tag customer=c7 --wait",
    )
    .option("--tag <key=value>", "to find it by; may be repeated", addTag)
    .json("input", "its inputs: JSON, @FILE, or - for standard input")
    .option("--id <key>", "the same id with the same input gives the same run")
    .option("--dedupe-for <duration>", "keep the id taken for this long, even past retention", durationWithUnit)
    .actor("who asks for it")
    .option("--wait", "wait until it ends, parks for a person or is suspended")
    .option("--timeout <duration>", "limit the run, not the wait", duration)
    .option("--delay <duration>", "start it later", duration)
    .choice("--attendance <mode>", "who answers approvals", ["auto", "attended", "unattended"])
    .choice("--priority <level>", "which waiting work goes first (default: normal)", PRIORITIES)
    .choice("--on-fail <action>", "undo every effect unless it completes", ["rollback"])
    .withClient(async (client, workflow: string, { input, wait, tag, ...options }: RunFlags) => {
      const run = await client.invoke(workflow, input, { as: systemUser(), tags: tag, ...options });
      await announce(client, run, wait);
    });
}

export async function announce(client: Client, run: RunHandle, wait = false): Promise<void> {
  if (wait) return follow(client, run.run_id, "settled");
  // An id can outlive its run.
  const kept = await unlessGone(client.runs.show(run.run_id));
  print({ ...(kept ?? { run_id: run.run_id, status: null }), created: run.created }, ({ run_id, status }) => {
    const said = run.created ? "Enqueued" : `That has a run already, which is ${status ?? "no longer kept"}:`;
    return `${said} ${run_id}${status ? `\nFollow it: invoq runs watch ${run_id}` : ""}`;
  });
}
