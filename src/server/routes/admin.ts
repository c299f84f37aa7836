import { z } from "zod";
import { dryRun } from "../paging.js";
import { route } from "../route.js";

export const adminRoutes = [
  route("GET", "/v1/overview", {
    name: "showOverview",
    summary: "Whether all is well: findings, workers, queues, the last day's failures, and what is open.",
    rights: ["operate"],
    reply: "Overview",
    handle: ({ client }) => client.overview(),
  }),

  route("GET", "/v1/workflows", {
    name: "listWorkflows",
    summary: "The workflows of the current catalog.",
    rights: ["operate"],
    reply: "Workflows",
    handle: async ({ client }) => ({ items: await client.workflows() }),
  }),

  route("POST", "/v1/workflows/:id/pause", {
    name: "pauseWorkflow",
    summary: "Accept a workflow's runs, but start no new step of them.",
    rights: ["operate"],
    reply: "Pause",
    handle: ({ client, caller, id }) => client.pause(id, { as: caller.name }),
  }),

  route("POST", "/v1/workflows/:id/resume", {
    name: "resumeWorkflow",
    summary: "Let a paused workflow's runs go on.",
    rights: ["operate"],
    reply: "Pause",
    handle: ({ client, caller, id }) => client.resume(id, { as: caller.name }),
  }),

  route("POST", "/v1/audit/trim", {
    name: "trimAudit",
    summary: "Remove the audit log's old entries.",
    rights: ["operate"],
    body: z.strictObject({ before: z.string().describe("A time, or a duration ago such as `400d`."), dry_run: dryRun }),
    reply: "Trimmed",
    handle: ({ client, caller, body }) =>
      client.audit.trim({ before: body.before, dryRun: body.dry_run, as: caller.name }),
  }),
];
