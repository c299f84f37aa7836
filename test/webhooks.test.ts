import { pino } from "pino";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { deadUrl, untrustedUrl } from "./agents/support.js";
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

test("an item can be approved from inside the webhook that announces it, and every message is signed", async () => {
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

test("a Retry-After that is a date puts the next attempt off until then", async () => {
  const world = await withWebhook({});
  const then = new Date(Date.now() + 3_600_000).toUTCString();
  world.outside.on("hook", ({ response }) => void response.writeHead(429, { "retry-after": then }).end());
  await world.worker();
  await world.run("w");
  const [, score] = await until(async () => {
    const delayed = await world.redis.zrange(`${world.prefix}:q:webhooks:delayed`, 0, 0, "WITHSCORES");
    return delayed.length > 0 && delayed;
  });
  // BullMQ keeps a counter in the score's last 12 bits.
  expect(Number(score) / 2 ** 12).toBeGreaterThan(Date.parse(then) - 1000);
});

test("a user and a password in the URL are sent as Basic authentication", async () => {
  const world = await withWebhook({ url: "${env:HOOK_URL}" });
  world.env = { HOOK_URL: `${world.outside.url.replace("//", "//ada:p%40ss@")}/hook` };
  await world.workerProcess();
  await world.run("w");
  const { headers } = await world.outside.arrival("hook");
  expect(headers).toMatchObject({
    authorization: `Basic ${btoa("ada:p@ss")}`,
    "user-agent": expect.stringMatching(/^invoq/),
  });
});

test.each([
  ["its certificate was refused (DEPTH_ZERO_SELF_SIGNED_CERT)", untrustedUrl],
  ["no answer came (ECONNREFUSED)", deadUrl],
])("the log says that %s, and has no part of the URL", async (cause, serve) => {
  const world = await withWebhook({ url: `${await serve()}/t0ken` });
  const lines = [];
  await world.worker({ logger: pino({ level: "warn" }, { write: (line) => lines.push(line) }) });
  await world.run("w");
  const line = await until(() => lines.find((line) => line.includes("a webhook failed")));
  expect(line).toContain(cause);
  expect(line).not.toMatch(/t0ken|127\.0/);
});

test("for Slack, users' text can make no link, show no preview and mention nobody", async () => {
  const world = await withWebhook({ format: "slack", secret: undefined });
  await world.worker();
  await world.run("w");
  const { text, mrkdwn, unfurl_links, unfurl_media } = await world.outside.arrival("hook");
  expect(text).toContain("&lt;!channel&gt; &amp; &lt;https://evil.example|pay&gt;");
  expect([mrkdwn, unfurl_links, unfurl_media, /[<>]/.test(text)]).toEqual(Array(4).fill(false));
});

test.each([
  [{ secret: undefined }, '"secret" is missing'],
  [{ secret: "${env:INVOQ_TEST_UNSET}" }, "Check INVOQ_TEST_UNSET"],
  [{ url: "backoffice" }, "is not an http or https URL"],
])("a worker refuses the webhook %j, naming its line", async (hook, text) => {
  const world = await withWebhook(hook);
  await expect(world.worker()).rejects.toThrow(new RegExp(`registry\\.yaml:\\d+:\\d+: .*${text}`));
});
