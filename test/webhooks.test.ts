import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { gated, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const secret = `whsec_${Buffer.alloc(32, 7).toString("base64")}`;

async function withWebhook(
  hook,
  workflows = { w: [step("charge"), gated("pay", { input: { memo: "<!channel> & <https://evil.example|pay>" } })] },
) {
  const world = await createWorld({ workflows, capabilities: { charge: { mutation: true } } });
  const webhooks = [{ id: "hook", url: `${world.outside.url}/hook`, secret, ...hook }];
  world.write("catalog/registry.yaml", stringify({ agents: [], webhooks }));
  return world;
}

test("A5: an item can be approved from inside the webhook that announces it, and every message is signed", async () => {
  const world = await withWebhook({});
  world.outside.on(
    "hook",
    ({ type, data }) => type === "approval.requested" && world.client.approvals.approve(data.approval.approval_id),
  );
  await world.worker();
  expect((await (await world.client.invoke("w")).result()).status).toBe("completed");

  await world.outside.arrival("hook", 2);
  const verified = world.outside.all("hook").map(({ raw, headers }) => new Webhook(secret).verify(raw, headers));
  expect(verified).toMatchObject([
    { type: "approval.requested" },
    { type: "run.ended", data: { status: "completed" } },
  ]);
});

test("a message that fails is sent again with the same id, by another worker", async () => {
  const world = await withWebhook({ types: ["inbox"] });
  world.outside.fail("hook");
  const first = await world.worker();
  await world.run("w");
  await world.reject();
  const failed = await world.outside.arrival("hook");
  await first.close();

  world.outside.on("hook", {});
  await world.worker();
  const again = await world.outside.arrival("hook", 2);
  expect(again).toMatchObject({
    raw: failed.raw,
    data: { message: { kind: "alert" } },
    headers: { "webhook-id": failed.headers["webhook-id"] },
  });
});

test("a 410 is not tried again, and doctor says what was never delivered", async () => {
  const world = await withWebhook({});
  world.outside.on("hook", ({ response }) => void response.writeHead(410).end());
  await world.worker();
  await world.run("w");
  const finding = await until(async () => (await world.client.doctor()).find(({ check }) => check === "webhooks"));
  expect(finding.message).toContain("HTTP 410");
  expect(world.outside.all("hook")).toHaveLength(1);
});

test("for Slack, users' text can make no link and mention nobody", async () => {
  const world = await withWebhook({ format: "slack", secret: undefined });
  await world.worker();
  await world.run("w");
  const { text, mrkdwn } = await world.outside.arrival("hook");
  expect(text).toContain("&lt;!channel&gt; &amp; &lt;https://evil.example|pay&gt;");
  expect([mrkdwn, /[<>]/.test(text)]).toEqual([false, false]);
});

test.each([
  [{ secret: undefined }, '"secret" is missing'],
  [{ secret: "${env:INVOQ_TEST_UNSET}" }, "Check INVOQ_TEST_UNSET"],
  [{ url: "backoffice" }, "is not an http or https URL"],
])("a worker refuses the webhook %j, naming its line", async (hook, text) => {
  const world = await withWebhook(hook);
  await expect(world.worker()).rejects.toThrow(new RegExp(`registry\\.yaml:\\d+:\\d+: .*${text}`));
});
