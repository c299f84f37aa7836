// The README's examples in TypeScript are excerpts, which the check of the package cannot save as files.
import { readFileSync } from "node:fs";
import { defineWorkflow } from "invoq";
import { createTestKit } from "invoq/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { createWorld } from "../support/world.js";
import { step } from "../support/steps.js";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const examplesIn = (page) => read(page).match(/(?<=^```ts\n).*?(?=^```)/gms);

test("the README's workflow runs", async () => {
  const names = ["createCrm", "createMailbox", "crmStatus", "sendMail", "charge"];
  const called = [];
  const steps = names.map((id) => ({ id, run: () => (called.push(id), { id: "c", ready: true }) }));
  const source = examplesIn("README.md")[0].replace("export const onboard =", "return");
  const onboard = new Function("defineWorkflow", "z", ...names, source)(defineWorkflow, z, ...steps);
  const { dir } = await createWorld({ workflows: { other: [step("charge")] } });
  const kit = await createTestKit({ catalog: `${dir}/catalog`, handlers: [...steps, onboard] });
  const { result } = await (await kit.invoke("onboard", { customer: "c7", seats: 1 })).result();
  expect([result, called]).toEqual([{ account: "c" }, names]);
});

test.each([
  ["README.md", 1, "workers/support/support.ts"],
  ["docs/models.md", 0, "workers/support/support.ts"],
  ["docs/code.md", 0, "workers/onboarding/onboard.ts"],
])("the example in %s is one that runs", (page, nth, file) => {
  expect(read(file)).toContain(examplesIn(page)[nth]);
});
