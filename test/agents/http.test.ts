import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { until } from "../support/until.js";
import { agentOf, failure, pourEndlessly, REQUEST, setEnv, startOutside } from "./support.js";

async function setUp(members = {}) {
  const outside = await startOutside();
  const endpoints = { entry_point: `${outside.url}/act`, rollback_endpoint: `${outside.url}/undo` };
  return { outside, agent: await agentOf({ protocol: "http", ...endpoints, ...members }) };
}

test("a signed request passes the Standard Webhooks library's check, and no other body does", async () => {
  const secret = `whsec_${Buffer.alloc(32, 7).toString("base64")}`;
  setEnv({ SIGNING_SECRET: secret, TOKEN: "t0ken" });
  const { outside, agent } = await setUp({
    signing_secret: "${env:SIGNING_SECRET}",
    headers: { Authorization: "Bearer ${env:TOKEN}" },
  });
  await agent.call();

  const [{ headers }] = outside.requests;
  expect(headers).toMatchObject({
    "webhook-id": "call_1",
    "idempotency-key": '"call_1"',
    authorization: "Bearer t0ken",
  });
  expect(new Webhook(secret).verify(JSON.stringify(REQUEST), headers)).toEqual(REQUEST);
  expect(() => new Webhook(secret).verify("{}", headers)).toThrow("No matching signature");
});

test("a rollback gets back the secret that its agent echoed, but none that a caller has named", async () => {
  setEnv({ TOKEN: "t0k$&en", OTHER: "not its own" });
  const { outside, agent } = await setUp({ headers: { Authorization: "Bearer ${env:TOKEN}" } });
  const output = { to: "${env:TOKEN} ${env:OTHER}" };
  await agent.rollBack({ output });
  await agent.rollBack({ output, input: output });
  await agent.rollBack({ output, handoff: output });
  expect(outside.requests.map((request) => request.output.to)).toEqual(["t0k$&en ${env:OTHER}", output.to, output.to]);
});

test("a callback token that the agent echoes is not stored", async () => {
  const { outside, agent } = await setUp();
  outside.on("act", ({ callback_token }) => ({ callback_token }));
  expect((await agent.call({ callback_token: "s3cret" })).output).toEqual({ callback_token: "[redacted]" });
});

test("202 accepts a call, but does not finish a rollback", async () => {
  const { outside, agent } = await setUp({ output_schema: { required: ["booking"] } });
  outside.on("act", ({ response }) => void response.writeHead(202).end('{"ticket": 1}'));
  outside.on("undo", ({ response }) => void response.writeHead(202).end(Buffer.of(0xff)));

  expect(await agent.call()).toMatchObject({ kind: "accepted", output: { ticket: 1 } });
  expect(await agent.rollBack()).toMatchObject(failure("agent_error", "not done yet"));
});

test("a redirect is not followed", async () => {
  const { outside, agent } = await setUp();
  outside.on("act", ({ response }) => void response.writeHead(307, { location: "/elsewhere" }).end());

  expect(await agent.call()).toMatchObject(failure("agent_error", "HTTP 307, and redirects are not followed"));
  expect(outside.log).toEqual(["act"]);
});

test.each([
  [200, "its reply is not UTF-8"],
  [500, "it answered HTTP 500, and its reply is not UTF-8"],
])("HTTP %i with bytes that are not UTF-8", async (status, message) => {
  const { outside, agent } = await setUp();
  outside.on("act", ({ response }) => void response.writeHead(status).end(Buffer.from("Café", "latin1")));
  expect(await agent.call()).toMatchObject({ reason: "agent_error", message });
});

test("an endless reply is cut off", async () => {
  const { outside, agent } = await setUp();
  outside.on("act", ({ response }) => pourEndlessly(response));

  expect(await agent.call()).toMatchObject(failure("agent_error", "larger than the limit"));
  await until(() => outside.requests[0].hungUp);
});

test("an answer that comes after the timeout is heard as late", async () => {
  const { outside, agent } = await setUp();
  const release = outside.hold("act");
  const outcome = agent.call();
  await outside.arrival("act");
  agent.stop("timeout");

  const { reason, late } = await outcome;
  release({ booking: "P-1" });
  expect([reason, await late]).toMatchObject(["outcome_unknown", { kind: "success", output: { booking: "P-1" } }]);
});
