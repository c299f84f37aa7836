import { z } from "zod";
import { remark } from "../../client/shapes.js";
import { name } from "../../util/options.js";
import { dryRun, expect, pageOf, paging } from "../paging.js";
import { route } from "../route.js";

export const rollbackRoutes = [
  route("GET", "/v1/rollbacks", {
    name: "listRollbacks",
    summary: "List the rollbacks that are pending, held or failed, oldest first.",
    rights: ["operate"],
    query: z.strictObject(paging),
    reply: "EffectPage",
    handle: ({ client, query }) =>
      pageOf(
        query,
        (page) => client.rollbacks.list(page),
        ({ rollback_id }) => rollback_id,
      ),
  }),

  route("POST", "/v1/rollbacks/retry", {
    name: "retryRollbacks",
    summary: "Give every failed rollback a new set of attempts, or those of one workflow.",
    rights: ["operate"],
    body: z.strictObject({
      workflow: name.optional(),
      status: z.enum(["failed", "held"]).optional(),
      dry_run: dryRun,
      expect,
    }),
    reply: "BulkResult",
    handle: ({ client, caller, body: { dry_run, ...filter } }) =>
      client.rollbacks.retryAll({ ...filter, dryRun: dry_run, as: caller.name }),
  }),

  route("POST", "/v1/rollbacks/:id/retry", {
    name: "retryRollback",
    summary: "Give a failed or held rollback a new set of attempts.",
    rights: ["operate"],
    reply: "Effect",
    handle: ({ client, caller, id }) => client.rollbacks.retry(id, { as: caller.name }),
  }),

  route("POST", "/v1/rollbacks/:id/resolve", {
    name: "resolveRollback",
    summary: "Say that an effect has been dealt with by hand.",
    rights: ["operate"],
    body: z.strictObject({ note: remark.describe("What was done.") }),
    reply: "Effect",
    handle: ({ client, caller, id, body }) => client.rollbacks.resolve(id, { ...body, as: caller.name }),
  }),
];
