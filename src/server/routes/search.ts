// Lists, counts and bulk commands, which all take the same filter.
import { z } from "zod";
import { parseTag, type RunFilter } from "../../client/filter.js";
import { tags } from "../../client/invoke.js";
import { remark } from "../../client/shapes.js";
import { LISTED_STATUSES } from "../../run/run.js";
import { dryRun, flag, pageOf, paging } from "../paging.js";
import * as replies from "../replies.js";
import { route } from "../route.js";

const time = z.string().optional().describe("Of the run's creation: a time, or a duration ago such as `2h`.");
const conditions = {
  status: z.enum(LISTED_STATUSES).optional(),
  workflow: z.string().optional(),
  reason: z.string().optional().describe("The run's `error.reason`."),
  since: time,
  until: time,
  parent: z.string().optional().describe("The items of this run."),
  id_prefix: z.string().optional().describe("The start of the caller's id, which is `NAME/KEY` for a token's run."),
};
const tag = z.union([z.string(), z.string().array()]).optional().describe("`KEY=VALUE`. May be repeated.");
const inQuery = z.strictObject({ ...conditions, tag, items: flag });
const inBody = z.strictObject({ ...conditions, tags: tags.optional(), items: z.boolean().optional(), dry_run: dryRun });

function filterIn({ tag = [], id_prefix, ...rest }: z.output<typeof inQuery>): RunFilter {
  return { tags: [tag].flat().reduce(parseTag, {}), idPrefix: id_prefix, ...rest };
}

export const searchRoutes = [
  route("GET", "/v1/runs", {
    name: "listRuns",
    summary: "List runs, newest first. Items are left out, unless `items` or `parent` asks for them.",
    rights: ["operate"],
    query: inQuery.extend(paging),
    reply: replies.runs,
    handle: ({ client, query }) =>
      pageOf(
        query,
        (page) => client.runs.list({ ...filterIn(query), ...page }),
        (run) => run.run_id,
      ),
  }),

  route("GET", "/v1/runs/count", {
    name: "countRuns",
    summary: "Count runs.",
    rights: ["operate"],
    query: inQuery,
    reply: replies.count,
    handle: async ({ client, query }) => ({ count: await client.runs.count(filterIn(query)) }),
  }),

  route("POST", "/v1/runs/retry", {
    name: "retryRuns",
    summary: "Retry the runs that meet a filter. Safe to send again.",
    rights: ["operate"],
    body: inBody,
    reply: replies.bulk,
    handle: ({ client, caller, body: { dry_run, ...filter } }) =>
      client.runs.retry(filterIn(filter), { dryRun: dry_run, as: caller.name }),
  }),

  route("POST", "/v1/runs/cancel", {
    name: "cancelRuns",
    summary: "Cancel the runs that meet a filter. Safe to send again.",
    rights: ["operate"],
    body: inBody.omit({ reason: true }).extend({ note: remark.optional().describe("Why.") }),
    reply: replies.bulk,
    handle: ({ client, caller, body: { dry_run, note, ...filter } }) =>
      client.runs.cancel(filterIn(filter), { dryRun: dry_run, reason: note, as: caller.name }),
  }),

  route("POST", "/v1/runs/erase", {
    name: "eraseRuns",
    summary: "Remove the closed runs that meet a filter, and their values from all of Redis. Safe to send again.",
    rights: ["operate"],
    body: inBody,
    reply: replies.bulk,
    handle: ({ client, caller, body: { dry_run, ...filter } }) =>
      client.runs.erase(filterIn(filter), { dryRun: dry_run, as: caller.name }),
  }),
];
