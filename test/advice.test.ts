// What `validate` and `types` make of a project's handlers, beyond its faults.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { delegate, step, UNDOABLE } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const handlersOf = (list) =>
  `import { z } from ${JSON.stringify(import.meta.resolve("zod"))};\nconst run = () => {};\nexport default [${list}];`;

test("validate says what would save an effect from a needless undo, and that fails nothing", async () => {
  const world = await createWorld({
    workflows: { w: [step("pay"), step("marked", { mutation: true }), delegate("blind")] },
    capabilities: { pay: UNDOABLE },
    agents: {
      blind: {},
      askable: { status_endpoint: "http://127.0.0.1:1/status" },
      reader: { read_only: true },
      repeatable: { idempotent: true },
    },
  });
  world.write(
    "workers/handlers.mjs",
    handlersOf(`{ id: "pay", run, compensate: run }, { id: "marked", run }, { id: "mail", run, compensate: false },
      { id: "asked", run, reconcile: run }, { id: "again", run, mutation: true, idempotent: true }, { id: "look", run }`),
  );
  const [text, json, worker] = await Promise.all([
    world.cli("validate", "--strict"),
    world.cli("validate", "--strict", "--json"),
    world.workerProcess(),
  ]);
  expect(text.stdout).toMatch(/^advice INVOQ_UNRECONCILED_EFFECT .*: "pay", "marked", "mail"\.\n {2}fix: .*reconcile/);
  expect(text.stdout).toMatch(/: "blind"\.\n {2}fix: .*status_endpoint.*\n\n1 workflow: 0 errors, 0 warnings\.\n$/);
  expect([text.code, json.code, json.json]).toEqual([0, 0, []]);
  expect(worker.stderr).not.toContain("UNRECONCILED");
});

test("an output that is no object passes validate, is typed, and reaches the next step", async () => {
  const outputs = {
    text: "z.string()",
    count: "z.int()",
    names: "z.array(z.string())",
    nothing: "z.null()",
    maybe: "z.object({ id: z.string() }).nullable()",
  };
  const values = { text: "Sent.", count: 2, names: ["a"], nothing: null, maybe: null };
  const ids = Object.keys(outputs);
  const input = Object.fromEntries(ids.map((id) => [id, `\${${id}}`]));
  const world = await createWorld({ workflows: { w: [...ids.map((id) => step(id)), step("echo", { input })] } });
  const shape = ids.map((id) => `${id}: ${outputs[id]}`).join();
  world.write(
    "workers/handlers.mjs",
    handlersOf([
      ...ids.map((id) => `{ id: "${id}", output: ${outputs[id]}, run: () => (${JSON.stringify(values[id])}) }`),
      `{ id: "echo", input: z.object({ ${shape} }), run: (input) => input }`,
    ]),
  );
  const [validated, typed] = await Promise.all([
    world.cli("validate", "--strict"),
    world.cli("types"),
    world.workerProcess(),
  ]);
  expect([validated.stdout, typed.code]).toEqual(["1 workflow: 0 errors, 0 warnings.\n", 0]);
  const types = readFileSync(`${world.dir}/workflows.d.ts`, "utf8");
  for (const member of ["text: string", "count: number", "names: Array<string>", "nothing: null"])
    expect(types).toContain(member);
  expect((await world.run("w")).result).toEqual({ ...values, echo: values });
});
