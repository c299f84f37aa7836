import type { Command } from "commander";
import type { Client } from "../../client/client.js";
import type { InvokeOptions, RunHandle } from "../../client/invoke.js";
import { systemUser } from "../../client/shapes.js";
import { InvoqError, unlessGone } from "../../errors.js";
import { PRIORITIES, type Tags } from "../../run/run.js";
import { addTag } from "../bulk.js";
import { define, duration, durationWithUnit, print } from "../command.js";
import { follow } from "../live.js";

interface RunFlags extends Omit<InvokeOptions, "message" | "debounce"> {
  input?: unknown;
  wait?: boolean;
  tag?: Tags;
  message?: string;
  data?: unknown;
  messageId?: string;
  debounce?: string;
  debounceKey?: string;
  maxWait?: string;
}

export function addRunCommand(program: Command): void {
  define(program, "run <workflow>", "Enqueue a run.")
    .examples(
      `run refund --input '{"order": "A-1"}' --id refund-A-1`,
      "run refund --input @order.json --tag customer=c7 --wait",
      `run subscription --id sub-c7 --message plan --data '{"plan": "team"}'`,
      "run sync --input @customer.json --debounce 5s --debounce-key c7",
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
    .option("--message <type>", "send this to the open run with --id, or else start one with it")
    .json("data", "the message's data: JSON, @FILE, or - for standard input")
    .option("--message-id <key>", "a message whose id the run has had already is dropped")
    .option("--debounce <duration>", "start once no other with --debounce-key has come for this long", duration)
    .option("--debounce-key <key>", "those with one key share a run, and the last input wins")
    .option("--max-wait <duration>", "start a debounced run after this long at the latest", duration)
    .withClient(async (client, workflow: string, { input, wait, ...flags }: RunFlags) => {
      await announce(client, await client.invoke(workflow, input, optionsIn(flags)), wait);
    });
}

function optionsIn({
  tag,
  message: type,
  data,
  messageId,
  debounce: period,
  debounceKey: key,
  maxWait,
  ...rest
}: RunFlags): InvokeOptions {
  if (type === undefined && (data ?? messageId) !== undefined)
    throw new InvoqError("invalid_input", "--data and --message-id are of a message; add --message TYPE");
  if ((period ?? key ?? maxWait) !== undefined && (period === undefined || key === undefined))
    throw new InvoqError("invalid_input", "to debounce, give both --debounce and --debounce-key");
  return {
    as: systemUser(),
    tags: tag,
    message: type === undefined ? undefined : { type, data, id: messageId },
    debounce: period === undefined || key === undefined ? undefined : { key, period, maxWait },
    ...rest,
  };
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
