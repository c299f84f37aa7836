// A retry of a run that undid something itself, and went another way. Both ways must not stand in the end.
import { describe, expect, test } from "vitest";
import { step } from "../support/steps.js";
import { code, fail, setUp } from "./support.js";

/** The first check fails, and so does `ship`. Both are mended for the retry. */
async function failOnce(definitions, options = {}) {
  let checks = 0;
  const does = { look: () => ({ isGood: checks++ > 0 }), ship: fail("Down.") };
  const stage = await setUp("the test kit", definitions, { does, ...options });
  const first = await stage.result();
  delete does.ship;
  stage.log.length = 0;
  return { ...stage, first };
}

async function buy(flow, n) {
  await flow.step("pay", { n });
  if (!(await flow.step("look", { n })).isGood) throw new Error("No good.");
}
const tryToBuy = (flow, n) => flow.transaction((flow) => buy(flow, n));

describe("a transaction that was undone before an effect which stands", () => {
  test.each([
    ["the same", 1],
    ["another", 2],
  ])("is not made again, when %s purchase followed it", async (_, n) => {
    const body = async (_, flow) => {
      await tryToBuy(flow, 1).catch(() => tryToBuy(flow, n));
      await flow.step("ship", { at: flow.now() });
    };
    const { first, retry, log, alerts } = await failOnce(code("w", body));
    const second = await retry(first);
    expect([second.status, log, await alerts()]).toEqual(["completed", ["ship"], []]);
    expect(second.effects.map(({ step, status }) => `${step} ${status}`)).toEqual(["pay stands", "ship stands"]);
  });

  test("nor in a nested run, nor in the retry of a retry", async () => {
    const inner = code("inner", (_, flow) => tryToBuy(flow, 1).catch(() => "no"));
    const body = async (_, flow) => {
      if ((await flow.invoke("inner")) === "no") await flow.step("pay", { n: 2 });
      await flow.step("ship");
    };
    const { first, retry, log, does } = await failOnce([code("w", body), inner]);
    does.ship = fail("Still down.");
    const second = await retry(first);
    delete does.ship;
    expect([(await retry(second)).status, log]).toEqual(["completed", ["ship", "undo ship", "ship"]]);
  });

  test("is made again once that effect has been rolled back", async () => {
    const body = async (_, flow) => {
      await tryToBuy(flow, 1).catch(() => flow.step("pay", { n: 2 }));
      await flow.step("ship");
    };
    const { invoq, first, retry, log, does } = await failOnce(code("w", body));
    does.ship = fail("Still down.");
    const second = await retry(first);
    await invoq.runs.rollback(second.run_id, { wait: true });
    delete does.ship;
    log.length = 0;
    expect([(await retry(second)).status, log]).toEqual(["completed", ["pay 1", "look 1", "ship"]]);
  });

  test("nor if the function then throws another error", async () => {
    const body = async (_, flow) => {
      await tryToBuy(flow, 1).catch(() => flow.step("pay", { n: 2 }));
      throw new Error("Closed today.");
    };
    const { first, retry, log } = await failOnce(code("w", body));
    expect([(await retry(first)).error.message, log]).toEqual(["Closed today.", []]);
  });

  test("is made again if its own error ended the run", async () => {
    const body = (_, flow) =>
      tryToBuy(flow, 1).catch(async (error) => (await flow.step("mail"), Promise.reject(error)));
    const { first, retry, log } = await failOnce(code("w", body));
    expect([(await retry(first)).status, log]).toEqual(["completed", ["pay 1", "look 1"]]);
  });

  test.each([
    ["no longer throws, throws all the same", (flow) => flow.transaction(() => flow.step("pay", { n: 1 })), ["ship"]],
    ["is no longer one, acts anew", (flow) => flow.step("pay", { n: 1 }), ["pay 1", "ship"]],
  ])("and that %s", async (_, deployed, made) => {
    let attempt = (flow) => tryToBuy(flow, 1);
    const body = async (_, flow) => {
      await attempt(flow).catch(() => null);
      await flow.step("mail");
      await flow.step("ship");
    };
    const { first, retry, log } = await failOnce(code("w", body));
    attempt = deployed;
    expect([(await retry(first)).status, log]).toEqual(["completed", made]);
  });
});

test("a call whose second try stands is not made again unless a person says so", async () => {
  const body = (_, flow) =>
    flow.step("pay", { n: 1 }).catch(async (error) => {
      await flow.step("look");
      await flow.step("pay", { n: 1 });
      throw error;
    });
  const does = { pay: fail("Down."), look: () => void delete does.pay };
  const { invoq, result, log } = await setUp("the test kit", code("w", body), { does });
  const first = await result();
  log.length = 0;
  await (await invoq.runs.retry(first.run_id)).settled();
  expect(log).toEqual([]);
});

test("YAML that rolled back and then acted on a condition has to be rolled back before a retry", async () => {
  const condition = "${look.isGood} == false";
  const w = [
    step("checkpoint"),
    step("pay", { input: { n: 1 } }),
    step("look"),
    step("rollback", { input: { checkpoint_id: "${checkpoint.checkpoint_id}" }, condition, skip_if_false: true }),
    step("pay", { store_as: "otherwise", input: { n: 2 }, condition, skip_if_false: true }),
    step("ship"),
  ];
  const { invoq, first, retry, log } = await failOnce([], { yaml: { w } });
  await expect(retry(first)).rejects.toThrow(/'w > otherwise' might act twice; first run "invoq runs rollback/);
  await invoq.runs.rollback(first.run_id, { wait: true });
  expect([(await retry(first)).status, log]).toEqual(["completed", ["undo pay 2", "pay 1", "look", "ship"]]);
});
