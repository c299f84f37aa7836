import { Option, type Command } from "commander";
import type { InvokeOptions } from "../client/invoke.js";
import { systemUser } from "../client/shapes.js";
import { define, duration, print, readJson, withClient } from "./command.js";
import { exitCodeOfRun } from "./exit.js";
import { printRun } from "./runs.js";

export function addRunCommand(program: Command): void {
  define(
    program,
    "run <workflow>",
    "Enqueue a run.",
    `run refund --input '{"order": "A-1"}' --id refund-A-1`,
    "run refund --input @order.json --wait",
  )
    .option("--input <json>", "its inputs: JSON, @FILE, or - for standard input")
    .option("--id <key>", "the same id with the same input gives the same run")
    .option("--as <name>", "who asks for it (default: the system user)")
    .option("--wait", "wait until it ends, or parks for a person")
    .option("--timeout <duration>", "limit the run, not the wait", duration)
    .option("--delay <duration>", "start it later", duration)
    .addOption(new Option("--attendance <mode>", "who answers approvals").choices(["auto", "attended", "unattended"]))
    .addOption(new Option("--on-fail <action>", "undo every effect unless it completes").choices(["rollback"]))
    .action(
      (
        workflow: string,
        { input, wait, ...options }: InvokeOptions & { input?: string; wait?: boolean },
        command: Command,
      ) => {
        const inputs = readJson("--input", input);
        return withClient(command, async (client) => {
          const run = await client.invoke(workflow, inputs, { as: systemUser(), ...options });
          if (wait) {
            const settled = await run.settled();
            await printRun(command, client, settled);
            process.exitCode = exitCodeOfRun(settled);
          } else {
            print(command, await client.runs.show(run.run_id), ({ run_id, status }) => {
              const said = run.created ? "Enqueued" : `That id already has a run, which is ${status}:`;
              return `${said} ${run_id}\nFollow it: invoq runs show ${run_id}`;
            });
          }
        });
      },
    );
}
