import { z } from "zod";
import { remark } from "../../client/shapes.js";
import { pageOf, paging } from "../paging.js";
import { route } from "../route.js";

export const rollbackRoutes = [
  route("GET", "/v1/rollbacks", {
    name: "listRollbacks",
    summary: "List the rollbacks that are pending, held or failed, oldest first.",
    rights: ["operate"],
    query: z.strictObject(paging),
    handle: async ({ client, query }) =>
      pageOf(await client.rollbacks.list(query), query.limit, ({ rollback_id }) => rollback_id),
  }),

  route("POST", "/v1/rollbacks/:id/retry", {
    name: "retryRollback",
    summary: "Give a failed or held rollback a new set of attempts.",
    rights: ["operate"],
    handle: ({ client, caller, id }) => client.rollbacks.retry(id, { as: caller.name }),
  }),

  route("POST", "/v1/rollbacks/:id/resolve", {
    name: "resolveRollback",
    summary: "Say that an effect has been dealt with by hand.",
    rights: ["operate"],
    body: z.strictObject({ note: remark.describe("What was done.") }),
    handle: ({ client, caller, id, body }) => client.rollbacks.resolve(id, { ...body, as: caller.name }),
  }),
];
