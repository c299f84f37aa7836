import { z } from "zod";
import type { Client } from "../../client/client.js";
import { remark } from "../../client/shapes.js";
import { InvoqError } from "../../errors.js";
import type { Approval } from "../../run/documents/notices.js";
import { name } from "../../util/options.js";
import { hasRoleFor, maySeeApproval, rolesSeenBy, type Principal } from "../access.js";
import { flag, pageOf, paging } from "../paging.js";
import { route } from "../route.js";

const digest = z.string().optional().describe("The vote counts only if the item still has this digest.");

const set = z
  .record(z.string(), z.unknown())
  .optional()
  .describe("New values for `editable` fields. The reply may then be a new approval.");

const filter = z.strictObject({
  all: flag,
  role: name.optional(),
  search: z.string().optional().describe("Words to find in a value, a tag, an id, the purpose or the requester."),
  order: z.enum(["oldest", "newest"]).optional(),
});

export const approvalRoutes = [
  route("GET", "/v1/approvals", {
    name: "listApprovals",
    summary: "List what can be decided now, oldest first; with `all`, the blocked and closed too, newest first.",
    rights: ["approve", "operate"],
    query: filter.extend(paging),
    reply: "ApprovalPage",
    handle: ({ client, caller, query }) =>
      pageOf(query, "approval_id", (page) => client.approvals.list({ ...query, ...page, roles: rolesSeenBy(caller) })),
  }),

  route("GET", "/v1/approvals/count", {
    name: "countApprovals",
    summary: "Count them.",
    rights: ["approve", "operate"],
    query: filter,
    reply: "Count",
    handle: async ({ client, caller, query }) => ({
      count: await client.approvals.count({ ...query, roles: rolesSeenBy(caller) }),
    }),
  }),

  route("GET", "/v1/approvals/:id", {
    name: "showApproval",
    summary: "An approval, with the values that a vote covers, and why the token's votes would be refused.",
    rights: ["approve", "operate"],
    reply: "ApprovalDetail",
    async handle({ client, caller, id }) {
      const approval = await client.approvals.show(id);
      if (!maySeeApproval(caller, approval)) throw lacksRole(approval);
      const bar = !caller.rights.includes("approve")
        ? "this needs the right 'approve'"
        : !hasRoleFor(caller, approval) && lacksRole(approval).message;
      const refusals = bar
        ? { approve: bar, reject: bar }
        : await client.approvals.refusals(approval.approval_id, caller.name);
      return { ...approval, refusals };
    },
  }),

  route("POST", "/v1/approvals/:id/approve", {
    name: "approve",
    summary: "Approve a step, as the token's principal.",
    rights: ["approve"],
    body: z.strictObject({ digest, note: remark.optional(), set }),
    reply: "Approval",
    handle: async ({ client, caller, as, id, body }) =>
      client.approvals.approve(await decidable(client, caller, id), { ...body, as }),
  }),

  route("POST", "/v1/approvals/:id/reject", {
    name: "reject",
    summary: "Reject a step, as the token's principal.",
    rights: ["approve"],
    body: z.strictObject({ digest, reason: remark.optional() }),
    reply: "Approval",
    handle: async ({ client, caller, as, id, body }) =>
      client.approvals.reject(await decidable(client, caller, id), { ...body, as }),
  }),
];

/** Gives the whole id, so that the vote goes to the item that was checked. */
async function decidable(client: Client, caller: Principal, id: string): Promise<string> {
  const approval = await client.approvals.show(id);
  if (!hasRoleFor(caller, approval)) throw lacksRole(approval);
  return approval.approval_id;
}

function lacksRole({ approval_id, role }: Approval): InvoqError {
  return new InvoqError("forbidden", `approval ${approval_id} needs the role '${role ?? ""}', which the token lacks`);
}
