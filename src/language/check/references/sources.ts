import { isObject, type Json } from "../../../util/json.js";
import { diagnose, type Diagnostic, type Position } from "../../diagnostic.js";
import type { Workflow } from "../../model.js";
import { Contracts } from "../../types/contracts.js";
import type { YamlFile } from "../../yaml.js";
import type { Environment, HostKnowledge } from "../context.js";
import { locationOf } from "../locate.js";
import { isBoundNumber } from "../numbers.js";
import { Site } from "../site.js";
import { checkCalls } from "../workflows/calls.js";
import { checkEdits } from "../workflows/edits.js";
import { versionProblem } from "../workflows/features.js";
import { byName, compileWorkflow, type CompiledWorkflow } from "../workflows/workflow.js";

/** One document of a catalog. */
export interface Source extends Omit<Environment, "host" | "contracts"> {
  data: Json;
  headerAt?: Omit<Position, "file">;
  locate?: YamlFile["locate"];
  warnings?: YamlFile["warnings"];
  /** Of a function: the module that lists it. */
  file?: string;
}

export interface Checked {
  /** Sorted by name. Only meaningful when no diagnostic is an error. */
  workflows: Workflow[];
  /** File by file, from top to bottom. */
  diagnostics: Diagnostic[];
}

export function checkSources(sources: Source[], host: HostKnowledge | undefined): Checked {
  const contracts = new Contracts(host?.declarations ?? []);
  const documents = sources.map((source) => ({ source, ...open(source) }));
  const catalog = new Map<string, CompiledWorkflow>();
  const homes = new Map<string, Source>();

  for (const { source, root } of documents) {
    for (const site of workflowsIn(root)) {
      const compiled = compileWorkflow(site, { ...source, host, contracts });
      const home = homes.get(site.key);
      const first = home?.locate?.(site.path);
      if (first ?? home?.file) {
        const place = first ? `at ${first.file}:${first.line}` : `as code, in ${home?.file ?? ""}`;
        const message = `The workflow "${site.key}" is already defined ${place}.`;
        site.report("INVOQ_DUPLICATE_WORKFLOW", message, "Rename or remove one of them.");
      } else if (compiled) {
        catalog.set(site.key, compiled);
        homes.set(site.key, source);
      }
    }
  }
  checkCalls(catalog);
  checkEdits(catalog);
  for (const { source, found } of host ? documents : []) {
    const faulty = new Set(found.filter(({ severity }) => severity === "error").map(({ location }) => location.path));
    for (const { diagnostic, numberAt } of source.warnings ?? []) {
      if (!faulty.has(diagnostic.location.path) && !(numberAt && isBoundNumber(catalog, numberAt)))
        found.push(diagnostic);
    }
  }

  return {
    workflows: Array.from(catalog.values(), ({ workflow }) => workflow).sort(byName),
    diagnostics: documents.flatMap(({ source, root, found }) => [
      ...checkHeader(source, root),
      ...found.sort(byPosition),
    ]),
  };
}

/** A member may be read by several rules, but each of its problems is kept once. */
function open({ data, locate, file }: Source): { root: Site; found: Diagnostic[] } {
  const found: Diagnostic[] = [];
  const seen = new Set<string>();
  const root: Site = new Site(data ?? undefined, [], (finding) => {
    const identity = JSON.stringify([finding.code, finding.site.path, finding.message, finding.details]);
    const message = file ? `In the workflow "${String(finding.site.path[0])}": ${finding.message}` : finding.message;
    if (!seen.has(identity))
      found.push(diagnose({ ...finding, message }, { ...(file && { file }), ...locationOf(finding, root, locate) }));
    seen.add(identity);
  });
  return { root, found };
}

function workflowsIn(root: Site): Site[] {
  const manifest = root.at("catalog");
  const hasManifest = isObject(manifest.value) && !manifest.at("steps").present;
  if (hasManifest) {
    manifest.report("W616", "A catalog manifest belongs to version 1.2 of the standard, and is ignored.", "Remove it.");
  }
  return root.members().filter(({ key }) => !key.startsWith("x-") && !(hasManifest && key === "catalog"));
}

/** The header only matters to a workflow that has no `spec_version`. */
function checkHeader({ header, headerAt, locate }: Source, root: Site): Diagnostic[] {
  const problem = header === null ? null : versionProblem(header);
  if (!problem || workflowsIn(root).every((workflow) => workflow.at("spec_version").present)) return [];
  return [diagnose(problem, { field: "# Standard version", ...locate?.([]), ...headerAt })];
}

function byPosition({ location: left }: Diagnostic, { location: right }: Diagnostic): number {
  return (left.line ?? 0) - (right.line ?? 0) || (left.col ?? 0) - (right.col ?? 0);
}
