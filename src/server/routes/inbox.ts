import { z } from "zod";
import { name } from "../../util/options.js";
import { dryRun, flag, pageOf, paging } from "../paging.js";
import { route } from "../route.js";

export const inboxRoutes = [
  route("GET", "/v1/inbox", {
    name: "listInbox",
    summary: "List the messages that nobody has acknowledged, or `all`; newest first.",
    rights: ["operate"],
    query: z.strictObject({
      ...paging,
      all: flag,
      of: z.string().optional().describe("An entry's id: list the alerts that it counts."),
    }),
    reply: "InboxPage",
    handle: ({ client, query }) =>
      pageOf(
        query,
        (page) => client.inbox.list({ ...query, ...page }),
        ({ id }) => id,
      ),
  }),

  route("POST", "/v1/inbox/ack", {
    name: "acknowledgeAll",
    summary: "Acknowledge every open message, or those of one workflow.",
    rights: ["operate"],
    body: z.strictObject({ workflow: name.optional(), dry_run: dryRun }),
    reply: "BulkResult",
    handle: ({ client, caller, body: { workflow, dry_run } }) =>
      client.inbox.ackAll({ workflow, dryRun: dry_run, as: caller.name }),
  }),

  route("POST", "/v1/inbox/:id/ack", {
    name: "acknowledge",
    summary: "Acknowledge a message, or all that an entry counts.",
    rights: ["operate"],
    reply: "InboxEntry",
    handle: ({ client, caller, id }) => client.inbox.ack(id, { as: caller.name }),
  }),
];
