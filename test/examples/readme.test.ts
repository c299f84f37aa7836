// The README's examples in TypeScript are excerpts, which the check of the package cannot save as files.
import { readFileSync } from "node:fs";
import { defineCapability, defineWorkflow } from "invoq";
import { createTestKit } from "invoq/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { createWorld } from "../support/world.js";
import { step } from "../support/steps.js";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const examplesIn = (page) => read(page).match(/(?<=^```ts\n).*?(?=^```)/gms);

test.each(["before", "after"])("the README's workflow charges once, though a worker is lost %s that", async (crash) => {
  const names = ["createCrm", "createMailbox", "crmStatus", "sendMail"];
  const [called, payments] = [[], new Map()];
  const steps = names.map((id) => ({ id, run: () => (called.push(id), { id: "c", ready: true }) }));
  const bank = {
    charge: (input, { key }) => (called.push("charge"), payments.set(key, input), input),
    find: (key) => (called.push("find"), payments.get(key)),
  };
  const source = `${examplesIn("README.md")[0].replaceAll("export ", "")} return [charge, onboard];`;
  const given = { defineCapability, defineWorkflow, z, bank };
  const defined = new Function(...Object.keys(given), ...names, source)(...Object.values(given), ...steps);
  const { dir } = await createWorld({ workflows: { other: [step("createCrm")] } });
  const handlers = [...steps, ...defined];
  const kit = await createTestKit({ catalog: `${dir}/catalog`, handlers, crashes: { charge: crash } });
  const { result } = await (await kit.invoke("onboard", { customer: "c7", seats: 1 })).result();
  const last = crash === "before" ? ["find", "charge"] : ["charge", "find"];
  expect([result, called]).toEqual([{ account: "c" }, [...names, ...last]]);
});

test.each([
  ["README.md", 1, "workers/support/support.ts"],
  ["docs/guides/models.md", 0, "workers/support/support.ts"],
  ["docs/guides/code.md", 0, "workers/onboarding/onboard.ts"],
])("the example in %s is one that runs", (page, nth, file) => {
  expect(read(file)).toContain(examplesIn(page)[nth]);
});
