// The standard's scripted runs.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { checkCatalog } from "../../src/language/catalog.js";
import { Executor } from "./protocol.js";

// The executor words these itself, so they are not compared.
const WORDING =
  /(?<!\.ended)\.message$|\.(action_records|deferred)\[\d+]\.reason$|\.violations\[\d+]\.(ignored|note|quorum)$/;

export function runtimeCases(dir) {
  const folder = join(dir, "runtime");
  const files = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith(".json")) : [];
  return files.sort().map((name) => ({
    name: `runtime/${name}`,
    run() {
      const script = JSON.parse(readFileSync(join(folder, name), "utf8"));
      play(script, false);
      play(script, true);
    },
  }));
}

function play({ catalog, header, workflow, inputs, attendance, start, script, end, trace_kinds }, throughJson) {
  const { workflows, diagnostics } = checkCatalog(catalog, { header: header ?? null });
  const errors = diagnostics.filter(({ severity }) => severity === "error");
  assert.deepEqual(errors, [], `the catalog is refused: ${errors.map(({ message }) => message).join("; ")}`);
  const run = new Executor(workflows, { workflow, inputs, attendance, now: start });

  for (const [index, entry] of script.entries()) {
    const place = `script[${index}]`;
    if (throughJson) run.restore();
    if (entry.expect) {
      const action = run.next();
      match(action, entry.expect, place);
      if (entry.respond) run.submit(action.id, withDigest(entry.respond, action.digest), entry.at);
    } else if ("tick" in entry) {
      const changed = run.tick(entry.tick);
      if ("changed" in entry) match(changed, entry.changed, `${place}.changed`);
    } else if ("wake_at" in entry) match(run.wakeAt(), entry.wake_at, `${place}.wake_at`);
    else if (entry.cancel) run.cancel(entry.cancel.reason, entry.cancel.at);
    else if (entry.resume) run.resume(entry.resume.attendance, entry.resume.at);
    else assert.fail(`${place} is of no known kind`);
  }
  match(run.next(), end, "end");
  for (const kind of trace_kinds ?? []) {
    assert.ok(
      run.trace.some((entry) => entry.kind === kind),
      `the trace has no ${kind}`,
    );
  }
}

function withDigest(response, digest) {
  const filled = { "{{digest}}": digest, "{{digest_upper}}": digest?.toUpperCase() }[response.digest];
  return filled ? { ...response, digest: filled } : response;
}

function match(actual, pattern, path) {
  if (WORDING.test(path)) return;
  const differs = `${path} is ${JSON.stringify(actual)}, not ${JSON.stringify(pattern)}`;
  if (pattern === null || typeof pattern !== "object") return assert.ok(actual === pattern, differs);
  assert.ok(actual && typeof actual === "object" && Array.isArray(actual) === Array.isArray(pattern), differs);
  if (Array.isArray(pattern)) assert.ok(actual.length === pattern.length, differs);
  for (const [key, expected] of Object.entries(pattern)) {
    match(actual[key], expected, Array.isArray(pattern) ? `${path}[${key}]` : `${path}.${key}`);
  }
}
