import { expect, test } from "vitest";
import { code, fail, setUp } from "./support.js";

const looping = (body) =>
  code("w", async (_, flow) => {
    for (let n = 0; n < 3; n++) {
      await body(flow, n);
      await flow.sleep("1h");
    }
  });
const before = looping((flow, n) => flow.step("pay", { n }));
const after = looping(async (flow, n) => {
  if (flow.patched("mail")) await flow.step("mail", { n });
  await flow.step("pay", { n });
});

test("a patch holds wherever a run is new to its point, and each replay agrees", async () => {
  const { invoq, capabilities, log, result } = await setUp("the test kit", before);
  const deploy = (workflow) => invoq.deploy({ handlers: [...capabilities, workflow] });
  const old = await invoq.invoke("w");
  expect((await invoq.validateRuns({ handlers: [...capabilities, after] })).ok).toBe(true);
  await deploy(after);
  await invoq.clock.advance("1h");
  await deploy(after);
  await old.result();
  expect(log.splice(0)).toEqual(["pay 0", "mail 1", "pay 1", "mail 2", "pay 2"]);
  await result();
  expect(log.slice(0, 2)).toEqual(["mail 0", "pay 0"]);
});

test("a turn that a worker without the patch has taken stays without it", async () => {
  const sometimes = looping((flow, n) => flow.step(flow.patched("mail") && n > 0 ? "mail" : "pay", { n }));
  const { invoq, capabilities, log } = await setUp("the test kit", sometimes);
  const run = await invoq.invoke("w");
  await invoq.deploy({ handlers: [...capabilities, before] });
  await invoq.clock.advance("1h");
  await invoq.deploy({ handlers: [...capabilities, sometimes] });
  await run.result();
  expect(log).toEqual(["pay 0", "pay 1", "mail 2"]);
});

test("a retry takes the old way to an effect that stands, and the new way from there on", async () => {
  const paying = (isPatched) =>
    code("w", async (_, flow) => {
      await flow.step(isPatched && flow.patched("by mail") ? "mail" : "pay");
      await flow.step(isPatched && flow.patched("look") ? "look" : "ship");
    });
  const { invoq, capabilities, log, result, retry } = await setUp("the test kit", paying(false), {
    does: { ship: fail("Closed.") },
  });
  const failed = await result();
  await invoq.deploy({ handlers: [...capabilities, paying(true)] });
  expect([(await retry(failed)).status, log]).toEqual(["completed", ["pay", "ship", "undo ship", "look"]]);
});
