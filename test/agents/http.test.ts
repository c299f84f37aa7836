import { Socket } from "node:net";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { Webhook } from "standardwebhooks";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { until } from "../support/until.js";
import { agentOf, failure, pourEndlessly, REQUEST, setEnv, startOutside, untrustedUrl } from "./support.js";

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

test("a request names invoq unless the entry names another, and its connection is kept alive", async () => {
  const keepAlive = vi.spyOn(Socket.prototype, "setKeepAlive");
  onTestFinished(() => keepAlive.mockRestore());
  const [plain, named] = await Promise.all([setUp(), setUp({ headers: { "User-Agent": "shop" } })]);
  await Promise.all([plain.agent.call(), named.agent.call()]);

  expect(plain.outside.requests[0].headers["user-agent"]).toMatch(/^invoq\/\d/);
  expect(named.outside.requests[0].headers["user-agent"]).toBe("shop");
  expect(keepAlive).toHaveBeenCalledWith(true, 30_000);
});

test("an agent whose certificate is refused cannot have been reached", async () => {
  const { agent } = await setUp({ entry_point: await untrustedUrl() });
  expect(await agent.call()).toMatchObject(failure("unreachable", "certificate", { acted: false }));
});

describe("a reply is read as it declares itself", () => {
  const JSON_TYPE = { "content-type": "application/json" };
  const GZIP = { "content-encoding": "gzip" };
  const BOOKED = '{"booking": "Ü-1"}';
  const BROKEN = '{"is_error": true, "score": NaN}';
  const booked = { kind: "success", output: { booking: "Ü-1" } };
  const typed = (type) => ({ "content-type": type });
  const saying = (text) => ({ kind: "success", output: { text } });

  async function answering(headers, bytes, { status = 200, ...members } = {}) {
    const { outside, agent } = await setUp(members);
    for (const name of ["act", "undo"])
      outside.on(name, ({ response }) => void response.writeHead(status, headers).end(bytes));
    return agent;
  }

  test.each([
    ["gzip", GZIP, gzipSync(BOOKED), booked],
    ["deflate", { "content-encoding": "deflate" }, deflateSync(BOOKED), booked],
    ["brotli", { "content-encoding": "br" }, brotliCompressSync(BOOKED), booked],
    ["nothing, as gzipped JSON", { ...GZIP, ...JSON_TYPE }, "", { kind: "success", output: {} }],
    ["broken gzip", GZIP, BOOKED, failure("agent_error", "not the gzip that it declares")],
    ["gzip that grows huge", GZIP, gzipSync(" ".repeat(2 ** 23)), failure("invalid_output", "larger than the limit")],
    ["Latin-1", typed('application/json; Charset="ISO-8859-1"'), Buffer.from(BOOKED, "latin1"), booked],
    ["windows-1252", typed("text/plain; charset=windows-1252"), Buffer.of(0x35, 0x80), saying("5€")],
    ["UTF-16", typed("application/json; charset=utf-16"), Buffer.from(`\uFEFF${BOOKED}`, "utf16le").swap16(), booked],
    ["an unknown charset", typed("text/plain; charset=runes"), "Hi", failure("agent_error", '"runes"')],
    ["broken JSON", JSON_TYPE, BROKEN, failure("agent_error", "not the JSON", { output: { text: BROKEN } })],
    ["text as +json", typed("application/hal+json"), "OK", failure("agent_error", "not the JSON")],
    ["text that looks like a number", typed("text/plain"), "3.10", saying("3.10")],
    ["an object that is labelled as text", typed("text/html"), BOOKED, booked],
  ])("%s", async (_, headers, bytes, outcome) => {
    expect(await (await answering(headers, bytes)).call()).toMatchObject(outcome);
  });

  test("a failure is quoted, whatever it declares", async () => {
    const agent = await answering({ ...GZIP, ...JSON_TYPE }, gzipSync("No van"), { status: 500 });
    expect(await agent.call()).toMatchObject({ message: "it answered HTTP 500: No van" });
  });

  test.each([
    ["broken JSON", JSON_TYPE, BROKEN, 200],
    ["broken JSON with a 202", JSON_TYPE, BROKEN, 202],
    ["gzip", GZIP, gzipSync('{"is_error": true}'), 200],
  ])("%s gets neither a call nor a rollback past the error_field", async (_, headers, bytes, status) => {
    const agent = await answering(headers, bytes, { status, error_field: "is_error" });
    expect([await agent.call(), await agent.rollBack()]).toMatchObject(
      Array(2).fill(failure("agent_error", "is_error")),
    );
  });

  test("a connection that breaks within gzip leaves the outcome unknown", async () => {
    const { outside, agent } = await setUp();
    outside.on("act", ({ response }) => {
      response.writeHead(200, GZIP).write(gzipSync(BOOKED).subarray(0, 15), () => response.destroy());
    });
    expect(await agent.call()).toMatchObject({ reason: "outcome_unknown", acted: true });
  });
});

test("an endless reply is cut off", async () => {
  const { outside, agent } = await setUp();
  outside.on("act", ({ response }) => pourEndlessly(response));

  expect(await agent.call()).toMatchObject(failure("invalid_output", "larger than the limit"));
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
