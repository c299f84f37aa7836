// What passes between callers, functions and handlers: inputs, errors and approvers' edits.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { failureOf } from "../../src/executors/handler.js";
import { step } from "../support/steps.js";
import { createWorld } from "../support/world.js";
import { code, fail, setUp } from "./support.js";

const KIT = "the test kit";

test.each([
  [
    "code",
    code("w", async (_, flow) => [await flow.step("look"), await flow.step("mail")], { onFail: "rollback" }),
    {},
  ],
  ["YAML", [], { w: { "x-on-fail": "rollback", steps: [step("look"), step("mail")] } }],
])("in %s, a handler with a compensate is an effect", async (_, definitions, yaml) => {
  const compensate = vi.fn();
  const options = { yaml, flags: { look: { compensate } }, does: { mail: fail("No.") } };
  const { effects } = await (await setUp(KIT, definitions, options)).result();
  expect([effects[0], compensate.mock.calls.length]).toMatchObject([{ step: "look", status: "undone" }, 1]);
});

test("an object with toJSON is stored as its JSON form", async () => {
  class Money {
    #cents = 5;
    toJSON = () => ({ cents: this.#cents });
  }
  const body = async (given, flow) => [given, await flow.step("look", { n: new Money() }), new URL("http://a/")];
  const { result } = await setUp(KIT, code("w", body), { does: { look: ({ n }) => ({ n, own: new Money() }) } });
  const money = { cents: 5 };
  expect((await result({ n: new Money() })).result).toEqual([{ n: money }, { n: money, own: money }, "http://a/"]);
  expect((await result({ n: Buffer.from("a") })).input).toEqual({ n: "YQ==" });
});

describe("a workflow's input", () => {
  const echo = (schema) =>
    setUp(
      KIT,
      code("w", ({ n }) => [n], { input: z.object({ n: schema }) }),
    );

  test.each([
    [
      z
        .string()
        .trim()
        .toUpperCase()
        .regex(/^[A-Z]{3}$/),
      " eur ",
      "EUR",
    ],
    [z.array(z.string().trim().max(1).optional()), [" a "], ["a"]],
    [z.string().regex(/^eur$/i), "EUR", "EUR"],
    [z.coerce.number().min(1), "5", 5],
    [z.preprocess((given) => String(given).split(","), z.array(z.string())), "a,b", ["a", "b"]],
    [z.int().catch(0), "many", 0],
    [z.int().catch(0), undefined, 0],
  ])("is accepted if its schema accepts it (%#)", async (schema, n, parsed) => {
    expect((await (await echo(schema)).result({ n })).result).toEqual([parsed]);
  });

  test("is still refused at once for its type", async () => {
    await expect((await echo(z.string().trim())).result({ n: 1 })).rejects.toThrow("input/n must be string");
  });

  test("takes a Date, and so do a handler and its undo", async () => {
    const input = z.object({
      at: z.date(),
      more: z.array(z.union([z.int(), z.object({ at: z.date() })])),
      n: z.string(),
    });
    const seen = [];
    const see = ({ at, more, n }) => void seen.push([at.getTime(), more[0].at.getTime(), n]);
    const body = async (given, flow) => [await flow.step("pay", given), await flow.step("look")];
    const { result } = await setUp(KIT, code("w", body, { input, onFail: "rollback" }), {
      flags: { pay: { input } },
      does: { pay: see, "undo pay": (what) => see(what.input), look: fail("No.") },
    });
    const n = new Date(3).toISOString();
    await result({ at: new Date(1), more: [{ at: new Date(2) }], n });
    expect(seen).toEqual([0, 1].map(() => [1, 2, n]));
    expect((await result({ at: "soon", more: [], n })).error.reason).toBe("invalid_input");
  });

  test("that JSON cannot hold is refused as the worker starts", async () => {
    await expect(echo(z.bigint())).rejects.toThrow("is a bigint, which JSON cannot hold; use z.coerce.bigint()");
  });
});

describe("a handler's error", () => {
  const declined = () => {
    const cause = Object.assign(new TypeError("https://app:hunter2@bank/?token=abc refused sk_live_12345"), {
      code: "ECONNRESET",
      headers: { authorization: "hunter2" },
    });
    return Object.assign(new Error("Declined.", { cause }), { name: "CardError", code: "card_declined" });
  };

  test("keeps its name, code and cause for a catch and in the run, without secrets", async () => {
    vi.stubEnv("BANK_API_KEY", "sk_live_12345");
    onTestFinished(() => vi.unstubAllEnvs());
    const body = async (_, flow) => {
      const { cause } = await flow.step("look").catch((error) => error);
      flow.progress([cause instanceof Error, cause.name, cause.code, cause.cause.code]);
      throw cause;
    };
    const { result } = await setUp(KIT, code("w", body), { does: { look: () => Promise.reject(declined()) } });
    const { progress, error } = await result();
    expect([progress, error.step]).toEqual([[true, "CardError", "card_declined", "ECONNRESET"], "look"]);
    const message = "https://app:[redacted]@bank/?token=[redacted] refused [redacted]";
    const cause = { name: "TypeError", code: "ECONNRESET", message };
    expect(error.thrown).toEqual({ name: "CardError", code: "card_declined", message: "Declined.", cause });
  });

  test("is logged with its causes, and without their messages", () => {
    const headings = failureOf(declined()).stack.filter((line) => !/:\d+/.test(line));
    expect(headings).toEqual(["CardError [card_declined]", "caused by TypeError [ECONNRESET]"]);
  });

  test("may be its own cause", () => {
    const error = new Error("Again.");
    expect(failureOf(Object.assign(error, { cause: error })).thrown.cause.message).toBe("Again.");
  });
});

describe("after an approver has lowered an amount", () => {
  async function lowered(book) {
    const pay = (flow) => flow.step("pay", { n: 12_000 }, { approval: { editable: ["n"] } });
    const { invoq, ...set } = await setUp(
      KIT,
      code("w", (_, flow) => book(pay(flow), flow)),
    );
    const run = await invoq.invoke("w");
    await invoq.approvals.approve((await run.settled()).approvals[0].approval_id, { as: "dana", set: { n: 8000 } });
    await invoq.clock.advance("0s");
    return { log: set.log, alerts: await set.alerts(), asked: await invoq.approvals.list() };
  }

  test.each([
    ["withInput", async (paying, flow) => flow.step("ship", (await paying.withInput()).input)],
    ["the output", async (paying, flow) => flow.step("ship", await paying)],
  ])("%s gives the new one", async (_, book) => {
    expect(await lowered(book)).toEqual({ log: ["pay 8000", "ship 8000"], alerts: [], asked: [] });
  });

  test("a call with the old one waits for a person", async () => {
    expect(await lowered((paying, flow) => paying.then(() => flow.step("ship", { n: 12_000 })))).toMatchObject({
      log: ["pay 8000"],
      asked: [{ step: "ship", purpose: expect.stringContaining("changed 'n' of step 'pay'") }],
    });
  });

  test.each([
    ["works with", (paying, flow) => paying.then(() => flow.step("ship", { n: -12_000 }))],
    ["returns", (paying) => paying.then(() => ({ paid: 12_000 }))],
  ])("the inbox names a function that %s the old one", async (_, book) => {
    expect((await lowered(book)).alerts).toEqual([expect.stringContaining("withInput()")]);
  });
});

test("under a TypeScript loader, the kit's clock waits for a scripted edit", async () => {
  const { dir } = await createWorld();
  const script = `import { createTestKit } from ${JSON.stringify(new URL("../../dist/testing/index.js", import.meta.url))};
    const run = (_, flow) => flow.step("pay", { n: 2 }, { approval: { editable: ["n"], expires: "1h" } });
    const handlers = [{ id: "pay", run: (input) => input }, { kind: "workflow", id: "w", run }];
    for (let round = 0; round < 10; round++) {
      const kit = await createTestKit({ catalog: "catalog", handlers, approvals: { pay: { approve: "dana", set: { n: 1 } } } });
      process.stdout.write(String((await (await kit.invoke("w")).result()).result.n));
    }`;
  const loader = new URL("../../node_modules/tsx/dist/loader.mjs", import.meta.url).href;
  const args = ["--import", loader, "--input-type=module", "-e", script];
  expect((await promisify(execFile)(process.execPath, args, { cwd: dir })).stdout).toBe("1".repeat(10));
});
