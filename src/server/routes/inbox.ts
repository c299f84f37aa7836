import { z } from "zod";
import { flag, pageOf, paging } from "../paging.js";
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
    handle: async ({ client, query }) => pageOf(await client.inbox.list(query), query.limit, ({ id }) => id),
  }),

  route("POST", "/v1/inbox/:id/ack", {
    name: "acknowledge",
    summary: "Acknowledge a message, or all that an entry counts.",
    rights: ["operate"],
    handle: ({ client, caller, id }) => client.inbox.ack(id, { as: caller.name }),
  }),
];
