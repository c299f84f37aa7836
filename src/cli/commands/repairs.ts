// The `runs` commands that change runs: one by its id, or all that meet a filter.
import { Option, type Command } from "commander";
import type { BulkOptions } from "../../client/bulk.js";
import type { ResumeOptions } from "../../client/runs.js";
import { InvoqError } from "../../errors.js";
import { filterOf, inBulk, refuseBeside, withBulk, withFilter, type FilterFlags } from "../bulk.js";
import { define, readJson, withClient } from "../command.js";
import { EXIT } from "../exit.js";
import { follow, printRun } from "../live.js";
import { announce } from "./run.js";

type Flags = FilterFlags & Omit<BulkOptions, "onProgress">;

type ResumeFlags = Flags & Pick<ResumeOptions, "notHappened" | "step"> & { output?: string; wait?: boolean };

const WAIT = "with an id: wait until it ends, parks for a person or is suspended";

function refuseWait(wait: boolean | undefined): void {
  if (wait)
    throw new InvoqError("invalid_input", `--wait follows one run; for many, use "invoq runs count --status running"`);
}

export function addRepairCommands(runs: Command): void {
  const repair = (usage: string, description: string, ...examples: string[]): Command =>
    withBulk(withFilter(define(runs, usage, description, ...examples)));

  repair(
    "retry [id]",
    "Start a new run that goes on from where one went wrong.",
    "runs retry run_k3v9 --wait",
    "runs retry --status failed --ended-since 2h --dry-run",
  )
    .option("--wait", WAIT)
    .action((id: string | undefined, { wait, as, dryRun, ...filter }: Flags & { wait?: boolean }, command: Command) => {
      if (id === undefined) {
        refuseWait(wait);
        return inBulk(command, "retried", { as, dryRun }, (client, options) =>
          client.runs.retry(filterOf(filter), options),
        );
      }
      refuseBeside(id, filter);
      if (dryRun) return inBulk(command, "retried", { as, dryRun }, (client) => client.runs.retry(id, { as, dryRun }));
      return withClient(command, async (client) =>
        announce(command, client, await client.runs.retry(id, { as }), wait),
      );
    });

  repair(
    "resume [id]",
    "Have suspended runs go on.",
    "runs resume run_k3v9 --wait",
    `runs resume run_k3v9 --output '{"payment": "P-1"}'`,
    "runs resume run_k3v9 --not-happened",
    "runs resume --workflow refund --dry-run",
  )
    .option("--output <json>", "the step has happened, with this output: JSON, @FILE, or - for standard input")
    .addOption(new Option("--not-happened", "its effect has not happened, so it is tried again").conflicts("output"))
    .option("--step <name>", "which step is meant, if several are suspended")
    .option("--wait", WAIT)
    .action((id: string | undefined, flags: ResumeFlags, command: Command) => {
      const { output, notHappened, step, wait, as, dryRun, ...filter } = flags;
      const said = { notHappened, step, output: output === undefined ? undefined : readJson("--output", output) };
      if (id === undefined) {
        refuseWait(wait);
        return inBulk(command, "resumed", { as, dryRun }, (client, options) =>
          client.runs.resume(filterOf(filter), { ...options, ...said }),
        );
      }
      refuseBeside(id, filter);
      if (dryRun)
        return inBulk(command, "resumed", { as, dryRun }, (client) => client.runs.resume(id, { ...said, as, dryRun }));
      return withClient(command, async (client) => {
        const run = await client.runs.resume(id, { ...said, as });
        await (wait ? follow(command, client, run.run_id, "settled") : printRun(command, client, run));
      });
    });

  repair(
    "cancel [id]",
    "Stop runs, their nested runs, and whatever they have in flight.",
    'runs cancel run_k3v9 --note "Sent twice"',
    "runs cancel --workflow refund --status waiting",
  )
    .option("--note <text>", "why (with an id, --reason says that too)")
    .action((id: string | undefined, { note, as, dryRun, ...filter }: Flags & { note?: string }, command: Command) => {
      if (id === undefined) {
        if (filter.reason !== undefined && filter.status !== "suspended")
          throw new InvoqError(
            "invalid_input",
            "a run that can be cancelled has no error.reason to filter by; to say why, use --note, or add --status suspended",
          );
        return inBulk(command, "cancelled", { as, dryRun }, (client, options) =>
          client.runs.cancel(filterOf(filter), { ...options, reason: note }),
        );
      }
      const { reason = note, ...conditions } = filter;
      refuseBeside(id, conditions);
      if (dryRun)
        return inBulk(command, "cancelled", { as, dryRun }, (client) => client.runs.cancel(id, { as, dryRun }));
      return withClient(command, async (client) =>
        printRun(command, client, await client.runs.cancel(id, { as, reason })),
      );
    });

  repair(
    "erase [id]",
    "Remove closed runs, and their values from all of Redis.",
    "runs erase --tag customer=c7",
  ).action((id: string | undefined, { as, dryRun, ...filter }: Flags, command: Command) => {
    if (id !== undefined) refuseBeside(id, filter);
    return inBulk(command, "erased", { as, dryRun }, (client, options) =>
      client.runs.erase(id ?? filterOf(filter), options),
    );
  });

  repair(
    "rollback [id]",
    "Undo what ended runs left standing. With an id, wait for that.",
    "runs rollback run_k3v9",
  ).action((id: string | undefined, { as, dryRun, ...filter }: Flags, command: Command) => {
    const verb = "queued for undoing";
    if (id === undefined)
      return inBulk(command, verb, { as, dryRun }, (client, options) =>
        client.runs.rollback(filterOf(filter), options),
      );
    refuseBeside(id, filter);
    if (dryRun) return inBulk(command, verb, { as, dryRun }, (client) => client.runs.rollback(id, { as, dryRun }));
    return withClient(command, async (client) => {
      const run = await client.runs.rollback(id, { as });
      await printRun(command, client, run);
      if (run.rollback_status === "failed") process.exitCode = EXIT.failed;
    });
  });
}
