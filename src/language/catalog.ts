import { existsSync } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import type { Json } from "../util/json.js";
import type { HostKnowledge } from "./check/context.js";
import { checkSources, type Checked, type Source } from "./check/references/sources.js";
import { diagnose, type Diagnostic, type Problem } from "./diagnostic.js";
import { NO_FILES, SchemaFolder } from "./schemas/schema-files.js";
import { readYaml, unreadable } from "./yaml.js";

const YAML_FILE = /\.ya?ml$/i;
const SETTINGS_FILE = /^(?:registry|approvers)\.ya?ml$/i;
const VERSION_HEADER = /^\s*#\s*Standard version:\s*(\S*)/;
const PREAMBLE = /^\s*(?:#|%|---|$)/;

const NO_CATALOG: Problem = {
  code: "INVOQ_UNREADABLE_FILE",
  message: "There is no such folder or file.",
  fix: 'Run this in the folder that holds the catalog, give its path, or start a project with "invoq init".',
};

/**
 * Reads and checks a folder of workflow files, or one file. Whatever is wrong comes back as a diagnostic.
 * @param host Its `code` has the workflows that are functions. Without a path, there are no others.
 */
export async function loadCatalog(path: string | null, host?: HostKnowledge & { code?: Source[] }): Promise<Checked> {
  const unread: Diagnostic[] = [];
  const sources = [...(host?.code ?? [])];
  if (path === null) return checkSources(sources, host);
  let schemas: SchemaFolder | undefined;
  try {
    const isFolder = (await stat(path)).isDirectory();
    const root = isFolder ? path : dirname(path);
    schemas = new SchemaFolder(root);
    const names = isFolder ? await yamlFilesIn(root, new Set()) : [path];
    for (const file of names.filter((name) => !isFolder || !SETTINGS_FILE.test(relative(root, name)))) {
      const { value, text, diagnostics, warnings, locate } = readYaml(file);
      for (const diagnostic of diagnostics) unread.push(diagnostic);
      const files = schemas.seenFrom(relative(root, dirname(file)));
      sources.push({ data: value, ...headerOf(text), files, locate, warnings });
    }
  } catch (error) {
    unread.push(diagnose(existsSync(path) ? unreadable(error) : NO_CATALOG, { path: "", file: path, line: 1, col: 1 }));
  }
  const { workflows, diagnostics } = checkSources(sources, host);
  return { workflows, diagnostics: [...unread, ...diagnostics, ...((host && schemas?.warnings) ?? [])] };
}

/** Checks a catalog that is already data. `header` stands for the comment `# Standard version:`. */
export function checkCatalog(data: Json, { header, host }: { header: string | null; host?: HostKnowledge }): Checked {
  return checkSources([{ data, header, files: NO_FILES }], host);
}

/** Links are followed, as mounted volumes are made of them; `visited` keeps a loop of links finite. */
async function yamlFilesIn(folder: string, visited: Set<string>): Promise<string[]> {
  const real = await realpath(folder);
  if (visited.has(real)) return [];
  visited.add(real);

  const files: string[] = [];
  for (const name of (await readdir(folder)).sort()) {
    if (name.startsWith(".") || name === "schemas") continue;
    const path = join(folder, name);
    // A dangling link that is named like a workflow file is reported when it is read.
    const stats = await stat(path).catch(() => null);
    if (stats?.isDirectory()) files.push(...(await yamlFilesIn(path, visited)));
    else if (YAML_FILE.test(name)) files.push(path);
  }
  return files;
}

function headerOf(text: string): Pick<Source, "header" | "headerAt"> {
  for (const [index, source] of text.split("\n").entries()) {
    if (!PREAMBLE.test(source)) break;
    const header = VERSION_HEADER.exec(source)?.[1];
    if (header !== undefined) return { header, headerAt: { line: index + 1, col: source.indexOf("#") + 1, source } };
  }
  return { header: null };
}
