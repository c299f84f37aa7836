import { realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, relative, resolve, sep } from "node:path";
import type { SchemaDocument } from "./types/expand.js";
import { readYaml } from "./yaml.js";

/** The files that one workflow file may name. A string in place of a result says why there is none. */
export interface SchemaFiles {
  find: (name: string) => { path: string } | string;
  open: (name: string) => SchemaDocument | string;
}

const withoutFolder = (name: string): string => `there is no folder in which to look for "${name}"`;
export const NO_FILES: SchemaFiles = { find: withoutFolder, open: withoutFolder };

/** Opens files inside the catalog folder, and none outside it. */
export class SchemaFolder {
  readonly #root: string;
  readonly #opened = new Map<string, SchemaDocument | string>();

  /** `root` must have its links resolved. */
  constructor(root: string) {
    this.#root = root;
  }

  /** A name is looked for in `folder` first, and then at the root. */
  seenFrom(folder: string): SchemaFiles {
    const find: SchemaFiles["find"] = (name) => {
      const candidates = [folder, this.#root].map((base) => resolve(this.#root, base, name));
      const paths = candidates.map((path) => (this.#contains(path) ? realFile(path) : path));
      const path = paths.find((candidate) => candidate !== null && this.#contains(candidate));
      if (path) return { path };
      return paths.includes(null) ? `there is no file "${name}"` : `"${name}" is outside the catalog folder`;
    };
    const open: SchemaFiles["open"] = (name) => {
      const found = find(name);
      return typeof found === "string" ? found : this.#open(found.path);
    };
    return { find, open };
  }

  #open(path: string): SchemaDocument | string {
    const document = this.#opened.get(path) ?? this.#read(path);
    this.#opened.set(path, document);
    return document;
  }

  #read(path: string): SchemaDocument | string {
    const { value, diagnostics } = readYaml(path);
    const [first] = diagnostics;
    if (!first) return { root: value, open: this.seenFrom(dirname(path)).open };
    return `${relative(this.#root, path)}:${first.location.line ?? 1}: ${first.message.replace(/\.$/, "")}`;
  }

  #contains(path: string): boolean {
    const route = relative(this.#root, path);
    return route.split(sep)[0] !== ".." && !isAbsolute(route);
  }
}

function realFile(path: string): string | null {
  try {
    return statSync(path).isFile() ? realpathSync(path) : null;
  } catch {
    return null;
  }
}
