// The agents that this worker may call. It is read from disk and never from Redis, so that access to Redis can add
// no command and read no secret.
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { type Diagnostic, type Path, type Position } from "../language/diagnostic.js";
import { invalidSetting, readSettings, withoutExtensions } from "../language/settings-file.js";
import { readYaml, type YamlFile } from "../language/yaml.js";
import { entrySchema, type AgentEntry } from "./entry.js";

const registrySchema = z.object({ agents: z.array(z.preprocess(withoutExtensions, entrySchema)).nullable() });

export interface Registered {
  entry: AgentEntry;
  /** The registry's folder, which relative paths start from. */
  folder: string;
  /** Where a member of the entry was written. */
  locate: (path: Path) => Position;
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

export function readRegistry(file: string): { agents: Registered[]; diagnostics: Diagnostic[]; yaml: YamlFile } {
  const yaml = readYaml(file);
  const members = entrySchema.options.flatMap(({ shape }) => Object.keys(shape));
  const { settings, diagnostics } = readSettings(yaml, registrySchema, members);
  const agents = (settings?.agents ?? []).map((entry, index) => ({
    entry,
    folder: resolve(dirname(file)),
    locate: (path: Path) => yaml.locate(["agents", index, ...path]),
  }));
  for (const agent of agents) {
    const first = agents.find(({ entry }) => entry.id === agent.entry.id) ?? agent;
    if (first === agent) continue;
    const message = `Agent "${agent.entry.id}" is registered on line ${first.locate(["id"]).line} already.`;
    diagnostics.push(problemWith(agent, message, "Rename or remove one of them."));
  }
  return { agents, diagnostics, yaml };
}

export function problemWith({ locate }: Registered, message: string, fix: string, path: Path = ["id"]): Diagnostic {
  return invalidSetting(message, fix, locate(path));
}
