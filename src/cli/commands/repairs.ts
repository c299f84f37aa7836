// The `runs` commands that change runs: one by its id, or all that meet a filter.
import { Option, type Command } from "commander";
import type { BulkOptions, BulkResult } from "../../client/bulk.js";
import type { Client } from "../../client/client.js";
import type { RunFilter } from "../../client/filter.js";
import type { CancelOptions, ResumeOptions } from "../../client/runs.js";
import { InvoqError } from "../../errors.js";
import { bulkFlags, filterFlags, filterOf, inBulk, refuseBeside, type FilterFlags } from "../bulk.js";
import { define, type Subcommand } from "../command.js";
import { EXIT } from "../exit.js";
import { follow, printRun } from "../live.js";
import { announce } from "./run.js";

type Flags = FilterFlags & Omit<BulkOptions, "onProgress"> & { wait?: boolean };
type Said = ResumeOptions & CancelOptions;

const DONE = { retry: "retried", resume: "resumed", cancel: "cancelled", rollback: "queued for undoing" };
const WAIT = "with an id: wait until it ends, parks for a person or is suspended";
const WAIT_FOR_MANY = `--wait follows one run; for many, use "invoq runs count --status running"`;

/** The forms that all these verbs have in the client. */
interface Verb {
  (id: string, options: Said & { dryRun: true }): Promise<BulkResult>;
  (filter: RunFilter, options: Said & BulkOptions): Promise<BulkResult>;
}

/** A filter and a dry run are answered with counts. @param one Does it to one run, and shows what came of that. */
function carryOut(
  client: Client,
  verb: keyof typeof DONE,
  id: string | undefined,
  { as, dryRun, wait, said, ...filter }: Flags & { said?: Said },
  one: (id: string) => Promise<void>,
): Promise<void> {
  const runs: Record<typeof verb, Verb> = client.runs;
  if (id === undefined) {
    if (wait) throw new InvoqError("invalid_input", WAIT_FOR_MANY);
    return inBulk(DONE[verb], { as, dryRun }, (options) => runs[verb](filterOf(filter), { ...options, ...said }));
  }
  refuseBeside(id, filter);
  return dryRun ? inBulk(DONE[verb], { dryRun }, () => runs[verb](id, { ...said, as, dryRun })) : one(id);
}

export function addRepairCommands(runs: Command): void {
  const repair = (verb: string, description: string): Subcommand =>
    define(runs, `${verb} [id]`, description).with(filterFlags, bulkFlags);

  repair("retry", "Start a new run that goes on from where one went wrong.")
    .examples("runs retry run_k3v9 --wait", "runs retry --status failed --ended-since 2h --dry-run")
    .option("--wait", WAIT)
    .withClient((client, id: string | undefined, flags: Flags) =>
      carryOut(client, "retry", id, flags, async (id) =>
        announce(client, await client.runs.retry(id, { as: flags.as }), flags.wait),
      ),
    );

  repair("resume", "Have suspended runs go on.")
    .examples(
      "runs resume run_k3v9 --wait",
      `runs resume run_k3v9 --output '{"payment": "P-1"}'`,
      "runs resume run_k3v9 --not-happened",
      "runs resume --workflow refund --dry-run",
    )
    .json("output", "the step has happened, with this output: JSON, @FILE, or - for standard input")
    .addOption(new Option("--not-happened", "its effect has not happened, so it is tried again").conflicts("output"))
    .option("--step <name>", "which step is meant, if several are suspended")
    .option("--wait", WAIT)
    .withClient((client, id: string | undefined, { output, notHappened, step, ...flags }: Flags & ResumeOptions) => {
      const said = { notHappened, step, output };
      return carryOut(client, "resume", id, { ...flags, said }, async (id) => {
        const run = await client.runs.resume(id, { ...said, as: flags.as });
        await (flags.wait ? follow(client, run.run_id, "settled") : printRun(client, run));
      });
    });

  repair("cancel", "Stop runs, their nested runs, and whatever they have in flight.")
    .examples('runs cancel run_k3v9 --note "Sent twice"', "runs cancel --workflow refund --status waiting")
    .option("--note <text>", "why (with an id, --reason says that too)")
    .withClient((client, id: string | undefined, { note, reason, ...flags }: Flags & { note?: string }) => {
      if (id === undefined && reason !== undefined && flags.status !== "suspended")
        throw new InvoqError(
          "invalid_input",
          "a run that can be cancelled has no error.reason to filter by; to say why, use --note, or add --status suspended",
        );
      // Beside an id, --reason says why. Otherwise it filters.
      const meant = id === undefined ? { reason, said: { reason: note } } : { said: { reason: reason ?? note } };
      return carryOut(client, "cancel", id, { ...flags, ...meant }, async (id) =>
        printRun(client, await client.runs.cancel(id, { ...meant.said, as: flags.as })),
      );
    });

  repair("erase", "Remove closed runs, and their values from all of Redis.")
    .examples("runs erase --tag customer=c7")
    .withClient((client, id: string | undefined, { as, dryRun, ...filter }: Flags) => {
      if (id !== undefined) refuseBeside(id, filter);
      return inBulk("erased", { as, dryRun }, (options) => client.runs.erase(id ?? filterOf(filter), options));
    });

  repair("rollback", "Undo what ended runs left standing. With an id, wait for that.")
    .examples("runs rollback run_k3v9")
    .withClient((client, id: string | undefined, flags: Flags) =>
      carryOut(client, "rollback", id, flags, async (id) => {
        const run = await client.runs.rollback(id, { as: flags.as });
        await printRun(client, run);
        if (run.rollback_status === "failed") process.exitCode = EXIT.failed;
      }),
    );
}
