// The agents that this worker may call. It is read from disk and never from Redis, so that access to Redis can add
// no command and read no secret.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { DEFAULT_QUEUE } from "../host/catalog.js";
import { diagnose, type Diagnostic, type Position } from "../language/diagnostic.js";
import { name, positiveDuration, queueName, undoPolicy } from "../options.js";
import { readSettings, withoutExtensions } from "../settings-file.js";

const common = {
  id: name,
  description: z.string().optional(),
  status: z.string(),
  capabilities: z.array(z.string()).default([]),
  serves: z.array(z.string()).default([]),
  queue: queueName.default(DEFAULT_QUEUE),
  timeout: positiveDuration.optional(),
  idempotent: z.boolean().default(false),
  read_only: z.boolean().default(false),
  role: z.string().optional(),
  model_family: z.string().optional(),
  rollback_retry: undoPolicy,
  concurrency: z.int().min(1).optional(),
  rate_limit: z.strictObject({ max: z.int().min(1), per: positiveDuration }).optional(),
  output_schema: z.record(z.string(), z.json()).optional(),
};

const url = z
  .string()
  .refine(
    (text) => text.includes("${env:") || (/^https?:\/\//.test(text) && URL.canParse(text)),
    "must be an http or https URL",
  );

const http = z.strictObject({
  ...common,
  protocol: z.literal("http"),
  entry_point: url,
  rollback_endpoint: url.nullish(),
  health_endpoint: url.optional(),
  headers: z.record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string()).default({}),
});

const entry = z.discriminatedUnion("protocol", [http]);
const registrySchema = z.object({ agents: z.array(z.preprocess(withoutExtensions, entry)).nullable() });

export type HttpEntry = z.output<typeof http>;
export type AgentEntry = z.output<typeof entry>;

export interface Registered {
  entry: AgentEntry;
  /** The registry's folder, which relative paths start from. */
  folder: string;
  at: Position;
}

export interface Registry {
  agents: Registered[];
  diagnostics: Diagnostic[];
}

/** `--registry`, else the catalog's own, else the one under `.agent`. */
export function findRegistry(named: string | undefined, catalogFolder: string): string | undefined {
  const places = [
    join(catalogFolder, "registry.yaml"),
    join(catalogFolder, "registry.yml"),
    ".agent/agents/registry.yaml",
  ];
  return named ?? places.find((place) => existsSync(place));
}

export function readRegistry(file: string): Registry {
  const members = entry.options.flatMap(({ shape }) => Object.keys(shape));
  const { settings, diagnostics, locate } = readSettings(file, registrySchema, members);
  const agents = (settings?.agents ?? []).map((entry, index) => ({
    entry,
    folder: dirname(file),
    at: locate(["agents", index, "id"]),
  }));
  for (const agent of agents) {
    const first = agents.find(({ entry }) => entry.id === agent.entry.id) ?? agent;
    if (first === agent) continue;
    diagnostics.push(
      problemWith(
        agent,
        `Agent "${agent.entry.id}" is registered on line ${first.at.line} already.`,
        "Rename or remove one of them.",
      ),
    );
  }
  return { agents, diagnostics };
}

export function problemWith({ at }: Registered, message: string, fix: string): Diagnostic {
  return diagnose({ code: "INVOQ_INVALID_SETTING", message, fix }, at);
}
