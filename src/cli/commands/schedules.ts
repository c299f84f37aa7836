import type { Command } from "commander";
import type { ScheduleDefinition } from "../../client/schedules.js";
import type { Acting, Paging } from "../../client/shapes.js";
import type { Tags } from "../../run/run.js";
import type { ScheduleDocument } from "../../run/schedules.js";
import { addTag } from "../bulk.js";
import { define, durationWithUnit } from "../command.js";
import { pagingFlags } from "../options.js";
import { renderTags } from "../run-view.js";
import { ago, fields, inert, shortJson, span, table } from "../terminal.js";
import { announce } from "./run.js";

export function addScheduleCommands(program: Command): void {
  const schedules = program.command("schedules").description("Start runs at set times.");

  define(schedules, "set <id> <workflow>", "Make a schedule, or replace the one with this id.")
    .examples(
      `schedules set nightly-c7 reconcile --cron "30 2 * * *" --timezone Europe/Berlin --input '{"customer": "c7"}'`,
      "schedules set poll-c7 poll --every 5m --tag customer=c7",
    )
    .option("--cron <expression>", "minute, hour, day, month and weekday")
    .option("--timezone <name>", "that of --cron (default: UTC)")
    .option("--every <duration>", "in place of --cron", durationWithUnit)
    .json("input", "the inputs of its runs: JSON, @FILE, or - for standard input")
    .option("--tag <key=value>", "for its runs; may be repeated", addTag)
    .choice("--overlap <rule>", "for a firing while its last run is in progress (default: skip)", [
      "skip",
      "buffer_one",
      "allow_all",
    ])
    .actor("who asks for its runs")
    .answer(
      (client, id: string, workflow: string, { tag, ...flags }: ScheduleDefinition & { tag?: Tags }) =>
        client.schedules.set({ ...flags, id, workflow, tags: tag }),
      renderSchedule,
    );

  define(schedules, "list", "List the schedules, with those of the catalog.")
    .examples("schedules list --id-prefix nightly-")
    .option("--id-prefix <text>", "only those whose id starts so")
    .with(pagingFlags)
    .answer((client, flags: Paging) => client.schedules.list(flags), renderSchedules);

  define(schedules, "show <id>", "Show a schedule.")
    .examples("schedules show nightly-c7")
    .answer((client, id: string) => client.schedules.show(id), renderSchedule);

  const descriptions = {
    pause: "Keep a schedule from firing.",
    resume: "Let a paused schedule fire again, from its next time on.",
  };
  for (const verb of ["pause", "resume"] as const)
    define(schedules, `${verb} <id>`, descriptions[verb])
      .examples(`schedules ${verb} nightly-c7`)
      .actor("who does it")
      .answer((client, id: string, options: Acting) => client.schedules[verb](id, options), renderSchedule);

  define(schedules, "trigger <id>", "Start one of a schedule's runs now.")
    .examples("schedules trigger nightly-c7 --wait")
    .actor("who asks for it")
    .option("--wait", "wait until it ends, parks for a person or is suspended")
    .withClient(async (client, id: string, { as, wait }: Acting & { wait?: boolean }) =>
      announce(client, await client.schedules.trigger(id, { as }), wait),
    );

  define(schedules, "delete <id>", "Remove a schedule. Runs that it has started go on.")
    .examples("schedules delete nightly-c7")
    .actor("who does it")
    .answer(
      (client, id: string, options: Acting) => client.schedules.delete(id, options),
      ({ id, deleted }) => (deleted ? `Deleted ${inert(id)}.` : `There is no schedule ${inert(id)}.`),
    );
}

function timingOf({ cron, timezone, every_ms }: ScheduleDocument): string {
  return cron === null ? `every ${span(every_ms ?? 0)}` : `${cron} (${timezone ?? ""})`;
}

function renderSchedule(schedule: ScheduleDocument): string {
  const { id, workflow, input, tags, overlap, next_at, last_at, last_run_id } = schedule;
  return fields([
    ["Schedule", inert(id)],
    ["Workflow", inert(workflow)],
    ["Input", Object.keys(input).length > 0 && shortJson(input)],
    ["Tags", renderTags(tags)],
    ["Fires", timingOf(schedule)],
    ["Overlap", overlap],
    ["Next", next_at ?? "paused"],
    ["Last", last_at && `${last_at}, ${last_run_id ?? ""}`],
  ]);
}

function renderSchedules(schedules: ScheduleDocument[]): string {
  const rows = schedules.map((schedule) => ({
    SCHEDULE: inert(schedule.id),
    WORKFLOW: inert(schedule.workflow),
    FIRES: timingOf(schedule),
    NEXT: schedule.next_at ?? "paused",
    LAST: schedule.last_at ? ago(schedule.last_at) : "",
    RUN: schedule.last_run_id ?? "",
  }));
  return table(rows, "No schedules.");
}
