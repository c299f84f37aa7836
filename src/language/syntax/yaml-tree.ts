// Turns YAML's syntax tree into JSON that remembers where each value was written. The library's own conversion
// forgets positions, and takes quadratic time over aliases and duplicate keys.
import { isAlias, isMap, isScalar, type Alias, type ParsedNode, type Scalar, type YAMLMap, type YAMLSeq } from "yaml";
import { isObject, type Json } from "../../util/json.js";
import { severityOf } from "../codes.js";
import type { Path, Problem } from "../diagnostic.js";
import { problemWithBareKey, problemWithUnquoted } from "./unquoted.js";

const MAX_DEPTH = 100;
const MAX_ALIASED_BYTES = 4 * 1024 * 1024;
/** What a value costs besides its text, so that a bomb of empty lists counts too. */
const BYTES_PER_VALUE = 8;
const MAX_EXACT_INTEGER = 2n ** 53n;

export const TOO_DEEP: Problem = {
  code: "INVOQ_LIMIT_EXCEEDED",
  message: `Values are nested more than ${MAX_DEPTH} levels deep.`,
  fix: "Flatten them.",
};

const TOO_MANY_ALIASES: Problem = {
  code: "INVOQ_LIMIT_EXCEEDED",
  message: `The aliases of this file expand to more than ${MAX_ALIASED_BYTES / 2 ** 20} MiB.`,
  fix: "Nest fewer aliases, or split the file.",
};

export interface Tree {
  value: Json;
  offset: number;
  /** Where its key is, for the member of a mapping. */
  keyOffset?: number;
  children?: Map<string, Tree>;
  /** With every alias expanded. */
  bytes: number;
  depth: number;
}

export type Fault = Problem & { offset: number };
export type Doubt = Fault & { path: Path; isNumber: boolean };

export class TreeBuilder {
  readonly faults: Fault[] = [];
  /** Values that may have been misread, each with where it is in the document. */
  readonly doubts: Doubt[] = [];
  readonly #anchors = new Map<string, Tree>();
  #aliasedBytes = 0;

  constructor(private readonly text: string) {}

  build(node: ParsedNode | null, path: Path = []): Tree {
    if (node === null) return leaf(null, 0);
    const [offset] = node.range;
    if (path.length > MAX_DEPTH) return this.#overLimit(offset, TOO_DEEP);
    if (isAlias(node)) return this.#alias(node, path.length);
    if (node.tag?.startsWith("!")) {
      this.#invalid(offset, 'YAML reads a leading "!" as a tag and drops it.', "Put the whole value in quotes.");
    }
    const tree = isScalar(node) ? this.#scalar(node) : isMap(node) ? this.#map(node, path) : this.#list(node, path);
    if (isScalar(node)) this.#report(problemWithUnquoted(node, this.text), tree, path);
    if (node.anchor) this.#anchors.set(node.anchor, tree);
    return tree;
  }

  #alias({ source, range: [offset] }: Alias.Parsed, level: number): Tree {
    const target = this.#anchors.get(source);
    if (!target) {
      return this.#invalid(offset, `No complete anchor &${source} comes before this alias.`, "Define it further up.");
    }
    if (level + target.depth > MAX_DEPTH) return this.#overLimit(offset, TOO_DEEP);
    this.#aliasedBytes += target.bytes;
    return this.#aliasedBytes > MAX_ALIASED_BYTES ? this.#overLimit(offset, TOO_MANY_ALIASES) : target;
  }

  #scalar({ value, source, range: [offset] }: Scalar.Parsed): Tree {
    if (typeof value === "string" && !value.isWellFormed())
      return this.#invalid(offset, "This text holds half of a surrogate pair.", "Write the character itself.");
    if (typeof value === "string" || typeof value === "boolean") return leaf(value, offset);
    if (typeof value !== "number" && typeof value !== "bigint") return leaf(null, offset);
    const isExact =
      typeof value === "number" ? Number.isFinite(value) : -MAX_EXACT_INTEGER <= value && value <= MAX_EXACT_INTEGER;
    if (isExact) return leaf(Number(value), offset);
    return this.#invalid(
      offset,
      `JSON cannot hold the number ${source} exactly.`,
      "Put it in quotes to keep it as text.",
    );
  }

  #report(problem: Problem | null, { value, offset }: Tree, path: Path): void {
    if (!problem) return;
    if (severityOf(problem.code) === "error") this.faults.push({ ...problem, offset });
    else this.doubts.push({ ...problem, offset, path, isNumber: typeof value === "number" });
  }

  #list(node: YAMLSeq.Parsed, path: Path): Tree {
    const items = node.items.map((item, index) => this.build(item, [...path, index]));
    const value = items.map((item) => item.value);
    return branch(value, node.range[0], new Map(items.map((item, index) => [String(index), item])));
  }

  #map(node: YAMLMap.Parsed, path: Path): Tree {
    const members = new Map<string, Tree>();
    const merged: Tree[] = [];
    for (const pair of node.items) {
      const key = this.build(pair.key, [...path, ""]);
      const name = typeof key.value === "string" ? key.value : JSON.stringify(key.value);
      const member = pair.value ? this.build(pair.value, [...path, name]) : leaf(null, key.offset);
      if (node.flow && !pair.value && members.size > 0) this.#report(problemWithBareKey(name), key, [...path, name]);
      if (key.children) {
        this.#invalid(key.offset, "A key cannot be a list or a mapping.", "If this is text, put it in quotes.");
      } else if (name === "<<" && isScalar(pair.key) && pair.key.type === "PLAIN") {
        merged.push(member);
      } else if (members.has(name)) {
        this.#invalid(key.offset, `The key "${name}" appears twice in this mapping.`, "Remove or rename one of them.");
      } else {
        members.set(name, { ...member, keyOffset: key.offset, bytes: member.bytes + name.length });
      }
    }
    for (const source of merged) this.#merge(source, members);
    const value = Object.fromEntries(Array.from(members, ([name, member]) => [name, member.value]));
    return branch(value, node.range[0], members);
  }

  /** A mapping's own keys win over merged ones, and an earlier source over a later one. */
  #merge(source: Tree, members: Map<string, Tree>): void {
    const sources = Array.isArray(source.value) ? source.children?.values() : [source];
    for (const { value, offset, children = [] } of sources ?? []) {
      if (isObject(value)) {
        for (const [name, member] of children) if (!members.has(name)) members.set(name, member);
      } else if (this.faults.length === 0) {
        this.#invalid(offset, '"<<" merges mappings only.', "Give it the alias of a mapping, or a list of them.");
      }
    }
  }

  #overLimit(offset: number, problem: Problem): Tree {
    if (this.faults.at(-1)?.code !== problem.code) this.faults.push({ ...problem, offset });
    return leaf(null, offset);
  }

  #invalid(offset: number, message: string, fix: string): Tree {
    this.faults.push({ code: "INVOQ_INVALID_YAML", message, fix, offset });
    return leaf(null, offset);
  }
}

function leaf(value: Json, offset: number): Tree {
  return { value, offset, bytes: BYTES_PER_VALUE + (typeof value === "string" ? value.length : 0), depth: 0 };
}

function branch(value: Json, offset: number, children: Map<string, Tree>): Tree {
  const tree = { ...leaf(value, offset), children };
  for (const child of children.values()) {
    tree.bytes += child.bytes;
    tree.depth = Math.max(tree.depth, child.depth + 1);
  }
  return tree;
}
