// What a function leaves behind or open: promises that nothing awaits, and transactions.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { z } from "zod";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { code, fail, setUp } from "./support.js";

const KIT = "the test kit";

/** In a process that, unlike this one, has no listener for unhandled rejections. */
async function runAlone(body) {
  const from = (name) => JSON.stringify(new URL(`../../dist/${name}.js`, import.meta.url));
  const { dir } = await createWorld();
  const script = `import { defineWorkflow } from ${from("index")};
    import { createTestKit } from ${from("testing/index")};
    const pay = { id: "pay", mutation: true, run({ n }) { if (n === 2) throw new Error("declined"); }, compensate() {} };
    const w = defineWorkflow({ id: "w", onFail: "rollback", async run(_, flow) { ${body} } });
    const kit = await createTestKit({ catalog: "catalog", handlers: [pay, w] });
    const { status, error, effects } = await (await kit.invoke("w")).result();
    console.log(JSON.stringify([status, error?.message, effects.map((effect) => effect.status)]));`;
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], {
    cwd: dir,
  });
  return [...JSON.parse(stdout), stderr];
}

test("a failure in an async helper fails the run if nothing ever awaits it, and not the process", async () => {
  const helper = "const helper = async (n) => void (await flow.step(pay, { n }));";
  expect(await runAlone(`${helper} [1, 2].forEach(helper);`)).toEqual(["failed", "declined", ["undone", "undone"], ""]);
  const later = `${helper} const paying = helper(2); await flow.step(pay, { n: 1 }); await flow.sleep("1h"); await paying.catch(() => {});`;
  expect(await runAlone(later)).toEqual(["completed", null, ["undone", "stands"], ""]);
});

test("a function that something else moves while its run waits makes no call, and is suspended at its next turn", async () => {
  let move;
  const body = async (_, flow) => {
    const reply = flow.waitFor("reply");
    await new Promise((resolve) => (move = resolve));
    await flow.step("mail");
    await reply;
  };
  const { invoq, world, log, alerts } = await setUp("real workers", code("w", body));
  const run = await invoq.invoke("w");
  await world.reaches(run, ({ status }) => status === "waiting");
  move();
  await until(async () => (await alerts())[0], "the alert");
  await invoq.events.send("reply", {});
  expect([(await run.settled()).suspension.reason, log]).toEqual(["invalid_workflow", []]);
});

test("one that calls after its run has ended is named in the inbox", async () => {
  let move;
  const body = (_, flow) => void new Promise((resolve) => (move = resolve)).then(() => flow.step("pay"));
  const { result, alerts, log } = await setUp("real workers", code("w", body));
  await result();
  move();
  expect([await until(async () => (await alerts())[0], "the alert"), log]).toEqual([
    expect.stringMatching(/'w' went on by itself.*was not done/),
    [],
  ]);
});

test("a default that is computed is the same on every replay, and in a retry", async () => {
  const input = z.object({
    n: z.string().default(randomUUID),
    more: z.array(z.object({ at: z.date().default(() => new Date()) })),
  });
  const body = async ({ n, more }, flow) => {
    await flow.step("pay", { n, year: more[0].at.getFullYear() });
    await flow.sleep("1d");
    await flow.step("look", { n });
  };
  const { result, retry, log, does } = await setUp(KIT, code("w", body, { input }), { does: { look: fail("down") } });
  const first = await result({ more: [{}] });
  delete does.look;
  expect((await retry(first)).status).toBe("completed");
  expect([log.length, new Set(log.map((line) => line.split(" ")[1])).size]).toEqual([3, 1]);
});

test("a transaction that is open when its run fails or is cancelled is undone, and one that has ended is not", async () => {
  const body = async ({ fails }, flow) => {
    await flow.transaction(() => flow.step("pay", { n: 1 }));
    const open = flow.transaction(() => flow.step("pay", { n: 2 }).then(() => flow.sleep("2h")));
    await flow.sleep("1h");
    if (fails) throw new Error("no");
    await open;
  };
  const { invoq, result, log } = await setUp(KIT, code("w", body));
  await result({ fails: true });
  const run = await invoq.invoke("w");
  await invoq.clock.advance("1m");
  await invoq.runs.cancel(run.run_id);
  await run.result();
  expect(log).toEqual([0, 1].flatMap(() => ["pay 1", "pay 2", "undo pay 2"]));
});

test("a branch of a failed transaction can make no further call, and ends", async () => {
  const body = async (_, flow) => {
    let branches;
    const slow = () => flow.sleep("1h").finally(() => flow.step("mail"));
    const stubborn = async () => {
      for (;;) await flow.sleep("1h").catch(() => null);
    };
    await flow
      .transaction(() => (void stubborn(), Promise.all((branches = [slow(), flow.step("look")]))))
      .catch(() => null);
    return (await Promise.allSettled(branches)).map(({ status }) => status);
  };
  const { result, log } = await setUp(KIT, code("w", body), { does: { look: fail("down") } });
  expect([(await result()).result, log]).toEqual([["rejected", "rejected"], ["look"]]);
});
