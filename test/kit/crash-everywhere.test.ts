import { expect, test } from "vitest";
import { code, onKit } from "../doubt/support.js";

/** A bank that knows its payments by key. */
async function setUp(body, change = () => ({})) {
  const paid = new Set();
  const pay = {
    run: (_, ctx) => void paid.add(ctx.idempotencyKey),
    compensate: (_, ctx) => void paid.delete(ctx.idempotencyKey),
    reconcile: (_, ctx) =>
      paid.has(ctx.idempotencyKey) ? { outcome: "happened", output: {} } : { outcome: "not_happened" },
    ...change(paid),
  };
  const { kit } = await onKit(code(body), { pay });
  const expecting = (outcome) => (run) => {
    expect([run.status, paid.size]).toEqual(outcome);
    paid.clear();
  };
  return { kit, expecting };
}

const paying = async (_, flow) => (await flow.step("look"), flow.step("pay"));
const failing = async (_, flow) => (await flow.step("pay"), Promise.reject(new Error("No.")));

test("a sound workflow passes at each point before and after its steps, and without a crash", async () => {
  const { kit, expecting } = await setUp(paying);
  const inputs = [];
  expect(await kit.crashEverywhere("w", (n) => (inputs.push(n), { n }), expecting(["completed", 1]))).toBe(5);
  expect(inputs).toEqual([0, 1, 2, 3, 4]);
});

test("a missing reconcile fails, and the error says where", async () => {
  const { kit, expecting } = await setUp(paying, () => ({ reconcile: undefined }));
  await expect(kit.crashEverywhere("w", {}, expecting(["completed", 1]))).rejects.toThrow(
    "lost just before step 'pay'",
  );
});

test("a compensate that is not safe to repeat fails", async () => {
  const { kit, expecting } = await setUp(failing, (paid) => ({
    compensate: (_, { idempotencyKey: key }) => void (paid.delete(key) || paid.add("a second refund")),
  }));
  await expect(kit.crashEverywhere("w", {}, expecting(["failed", 0]))).rejects.toThrow(
    "lost just after the undo of step 'pay'",
  );
});
