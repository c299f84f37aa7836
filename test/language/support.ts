import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { checkCatalog } from "../../src/language/catalog.js";

export const EXTENSIONS = ["triggers@1", "recovery@1", "wait@1", "approval@1", "delegation@1", "quorum@1"];

/** Enough bindings for each capability to draw no W615. */
const BINDINGS = {
  observe: { target: "t" },
  retrieve: { target: "t" },
  search: { query: "q" },
  detect: { data: 1, pattern: "p" },
  explain: { conclusion: "c" },
  verify: { conditions: [] },
  constrain: { target: "t", constraints: [] },
  checkpoint: { scope: "s" },
  mutate: { target: "t", operation: {} },
  rollback: { checkpoint_id: "c" },
  execute: { code: "c" },
  persist: { data: 1 },
  audit: { event: {} },
  delegate: { task: {}, agent: "a" },
  synchronize: { agents: ["a", "b"], state: {} },
};

/** A valid step, stored under its capability's name. `bind` adds to its bindings. */
export function step(capability, { bind, ...members } = {}) {
  const input_bindings = { ...BINDINGS[capability], ...bind };
  return { capability, purpose: "p", store_as: capability, input_bindings, ...members };
}

export function workflow(steps, members = {}) {
  return { goal: "g", risk: "low", workflow_extensions: { requires: EXTENSIONS }, steps, ...members };
}

/** The steps that must come before a `mutate`. */
export const prepared = [step("constrain"), step("checkpoint")];

/** Checks `main` in a catalog that also holds an empty workflow, `child`, and any `others`. */
export function check(main, { others, header = "1.1", host } = {}) {
  const catalog = {
    main: Array.isArray(main) ? workflow(main) : main,
    child: workflow([], { spec_version: "1.1" }),
    ...others,
  };
  const { workflows, diagnostics } = checkCatalog(JSON.parse(JSON.stringify(catalog)), { header, host });
  return { main: workflows.find(({ name }) => name === "main"), diagnostics, codes: codesOf({ diagnostics }) };
}

export function codesOf({ diagnostics }) {
  return diagnostics
    .map(({ code }) => code)
    .sort()
    .join(" ");
}

/** A scratch folder that holds these files. */
export function folder(files) {
  const root = mkdtempSync(join(tmpdir(), "invoq catalog "));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}
