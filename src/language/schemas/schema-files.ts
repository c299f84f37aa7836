import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import type { Diagnostic } from "../diagnostic.js";
import type { SchemaDocument } from "../types/expand.js";
import { readYaml } from "../yaml.js";

/** The files that one workflow file may name. A string in place of a result says why there is none. */
export interface SchemaFiles {
  find: (name: string) => { path: string } | string;
  open: (name: string) => SchemaDocument | string;
}

const withoutFolder = (name: string): string => `there is no folder in which to look for "${name}"`;
export const NO_FILES: SchemaFiles = { find: withoutFolder, open: withoutFolder };

/** Opens files inside the catalog folder or in `schemas` beside it, and no others. */
export class SchemaFolder {
  /** About the files that have been opened. */
  readonly warnings: Diagnostic[] = [];
  readonly #root: string;
  readonly #parent: string;
  /** With and without their links resolved. */
  readonly #allowed: string[];
  readonly #opened = new Map<string, SchemaDocument | string>();

  constructor(root: string) {
    this.#root = realpathSync(root);
    this.#parent = realpathSync(resolve(root, ".."));
    const beside = join(this.#parent, "schemas");
    this.#allowed = [this.#root, beside, ...(existsSync(beside) ? [realpathSync(beside)] : [])];
  }

  /** A name is looked for in `folder` first, then at the root, and then beside the root. */
  seenFrom(folder: string): SchemaFiles {
    const find: SchemaFiles["find"] = (name) => {
      const candidates = new Set([folder, this.#root, this.#parent].map((base) => resolve(this.#root, base, name)));
      const places = [...candidates].filter((place) => this.#contains(place));
      const files = places.flatMap((place) => realFile(place) ?? []);
      const path = files.find((file) => this.#contains(file));
      if (path) return { path };
      if (places.length === 0 || files.length > 0) return `"${name}" is outside the catalog folder`;
      return `there is no file "${name}": invoq looked for ${new Intl.ListFormat("en").format(places)}`;
    };
    const open: SchemaFiles["open"] = (name) => {
      const found = find(name);
      if (typeof found === "string") return found;
      const document = this.#opened.get(found.path) ?? this.#read(found.path);
      this.#opened.set(found.path, document);
      return document;
    };
    return { find, open };
  }

  #read(path: string): SchemaDocument | string {
    const { value, diagnostics, warnings } = readYaml(path);
    for (const { diagnostic } of warnings) this.warnings.push(diagnostic);
    const [first] = diagnostics;
    if (!first) return { root: value, open: this.seenFrom(dirname(path)).open };
    return `${relative(this.#root, path)}:${first.location.line ?? 1}: ${first.message} ${first.suggestion.replace(/\.$/, "")}`;
  }

  #contains(path: string): boolean {
    return this.#allowed
      .map((folder) => relative(folder, path))
      .some((route) => route.split(sep)[0] !== ".." && !isAbsolute(route));
  }
}

function realFile(path: string): string | null {
  try {
    return statSync(path).isFile() ? realpathSync(path) : null;
  } catch {
    return null;
  }
}
