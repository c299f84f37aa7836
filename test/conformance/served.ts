// The standard's reference workflows, run by an agent that knows nothing but what each request tells it.
import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createTestKit } from "../../src/testing/index.js";
import type { Case } from "./language.js";

const ACTING = ["mutate", "execute"];
const BUILT_IN = ["invoke", "checkpoint", "rollback", "audit"];

function exampleOf(schema) {
  if (schema.anyOf) return exampleOf(schema.anyOf[0]);
  if (schema.type === "array") return [exampleOf(schema.items)];
  if (schema.type === "object")
    return Object.fromEntries(
      Object.entries({ note: { type: "string" }, ...schema.properties }).map(([name, own]) => [name, exampleOf(own)]),
    );
  return { string: schema.enum?.[0] ?? "text", number: 1, integer: 1, boolean: true, null: null }[schema.type] ?? {};
}

export function servedCases(dir): Case[] {
  const catalog = join(dir, "validator/reference-workflows.yaml");
  if (!existsSync(catalog)) return [];
  const named = new Set(readFileSync(catalog, "utf8").match(/(?<=- capability: )\w+/g));
  const reading = [...named].filter((id) => ![...ACTING, ...BUILT_IN].includes(id));
  const agent = { status: "available", protocol: "http", entry_point: "http://127.0.0.1:1" };
  const agents = [
    { id: "reader", ...agent, serves: reading, read_only: true },
    { id: "actor", ...agent, serves: ACTING },
  ];
  const run = async (workflow, last) => {
    const registry = join(mkdtempSync(join(tmpdir(), "invoq-served-")), "registry.yaml");
    writeFileSync(registry, JSON.stringify({ agents }));
    const asked = [];
    const call = ({ capability, output_schema }) => (asked.push(capability), exampleOf(output_schema));
    const approvals = { mutate_out: { approve: "dana" }, execute_out: { approve: "dana" } };
    const kit = await createTestKit({
      catalog,
      registry,
      handlers: [],
      agents: { reader: { call }, actor: { call } },
      approvals,
    }).finally(() => rmSync(join(registry, ".."), { recursive: true }));
    const { status, error } = await (await kit.invoke(workflow, { user_input: { domain: "plant" } })).result();
    assert.deepEqual([status, error, asked.includes(last)], ["completed", null, true]);
  };
  return Object.entries({
    world_model_build: "explain",
    digital_twin_sync_loop: "verify",
    digital_twin_bootstrap: "verify",
  }).map(([workflow, last]) => ({
    name: `${workflow}, served by an agent`,
    run: () => run(workflow, last),
  }));
}
