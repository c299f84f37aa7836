import { expect, test } from "vitest";
import { code, setUp } from "./support.js";

const inner = code(
  "inner",
  async ({ n }, flow) => (await flow.step("pay", { n }, { approval: { editable: ["n"] } }).withInput()).input,
);

test.each([
  ["the value that it passed down asks for approval", () => 120, ["pay 80"], "changed 'n' of step 'pay'"],
  ["what the nested run returns goes on", ({ n }) => n, ["pay 80", "ship 80"]],
  ["neither goes on", () => 1, ["pay 80", "ship 1"]],
])("after an edit in a nested run, a caller that uses %s", async (_, pick, acted, warning?) => {
  const outer = code(
    "w",
    async (_, flow) => void (await flow.step("ship", { n: pick(await flow.invoke(inner, { n: 120 })) })),
  );
  const { invoq, log, alerts } = await setUp("the test kit", [inner, outer]);
  const run = await invoq.invoke("w");
  await invoq.approvals.approve((await run.settled()).waiting_for[0].approval_id, { as: "dana", set: { n: 80 } });
  await run.settled();
  const asked = (await invoq.approvals.list()).map((approval) => JSON.stringify(approval));
  expect([log, asked, await alerts()]).toEqual([acted, warning ? [expect.stringContaining(warning)] : [], []]);
});
