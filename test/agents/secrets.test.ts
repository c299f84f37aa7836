// No form that a request gives a secret comes back in clear, and a rollback gets the agent's own words.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Secrets } from "../../src/agents/secrets/secrets.js";
import { maskBy } from "../../src/run/calls/fingerprints.js";
import { asShown } from "../../src/run/calls/mask.js";
import { agentOf, setEnv } from "./support.js";

/** All that a server can make of a request's address and headers. */
function readingsOf({ url, headers: { authorization = "", cookie = "" } }) {
  const { pathname, searchParams } = new URL(url, "http://host");
  const [scheme, token = ""] = authorization.split(" ");
  const pair = scheme === "Basic" ? atob(token) : "";
  const segments = pathname.split("/");
  const query = [...searchParams.values()];
  const parts = [...segments, ...segments.map(decodeURIComponent), ...query, ...query.map(encodeURIComponent)];
  return [url, decodeURIComponent(url), pathname, token, pair, ...parts, ...pair.split(":"), ...cookie.split(/[=;]/)];
}

/** HOST, in the entry and the variable, stands for a server that answers with `reply(request)`. */
async function setUp(members, value, status, reply) {
  const seen = {};
  const server = createServer(async (request, response) => {
    if (request.url === "/undo") seen.rollback = await json(request);
    else seen.reply = reply(request);
    response.writeHead(seen.rollback ? 200 : status).end(JSON.stringify(seen.reply));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const here = (text) => text.replaceAll("HOST", `127.0.0.1:${server.address().port}`);
  setEnv({ V: here(value) });
  const entry = { protocol: "http", entry_point: "http://HOST/act", rollback_endpoint: "http://HOST/undo", ...members };
  return { agent: await agentOf(JSON.parse(here(JSON.stringify(entry)))), seen };
}

const WHOLE_URL = { entry_point: "${env:V}" };

test.each([
  [WHOLE_URL, "http://HOST/hooks/QQ1ZZ"],
  [WHOLE_URL, "http://HOST/hooks/QQ%2F1 ZZ/run"],
  [WHOLE_URL, "http://HOST/run?v=2&sig=QQ%2B1+ZZ"],
  [WHOLE_URL, "http://ada:QQ%401ZZ@HOST/run"],
  [WHOLE_URL, "http://QQ1ZZ@HOST/run"],
  [{ entry_point: "${env:V}/run" }, "http://HOST/QQ1ZZ"],
  [{ entry_point: "http://HOST/${env:V}" }, "QQ1ZZ/run?key=ZZ2QQ"],
  [{ entry_point: "http://HOST/run?key=${env:V}" }, "QQ+ä/'ZZ"],
  [{ entry_point: "http://ada:${env:V}@HOST/run" }, "QQ=ZZ"],
  [{ headers: { Authorization: "${env:V}" } }, "Bearer QQ1ZZ"],
  [{ headers: { Authorization: "Basic ${env:V}" } }, btoa("ada:QQ1ZZ")],
  [{ headers: { Cookie: "${env:V}" } }, "theme=dark; id=QQ1ZZ"],
])("with %j and %s, nothing of the secret is in a result, and the rollback has it all", async (members, value) => {
  const { agent, seen } = await setUp(members, value, 200, readingsOf);
  const { output } = await agent.call();
  expect(JSON.stringify(seen.reply)).toMatch(/QQ/);
  expect(JSON.stringify(output)).not.toMatch(/QQ|ZZ/);
  // The token of the Authorization header.
  expect(output[3]).toMatch(/^(\$\{env:V.*\}=*)?$/);

  await agent.rollBack({ output });
  expect(seen.rollback.output).toEqual(seen.reply);
});

test("a 404 that quotes the path has none of it, however ordinary it looks", async () => {
  const { agent } = await setUp(WHOLE_URL, "http://HOST/in/sesame", 404, ({ url }) => ({ error: `No ${url}` }));
  expect(await agent.call()).toMatchObject({
    message: "it answered HTTP 404: No ${env:V#path}",
    output: { error: "No ${env:V#path}" },
  });
});

test.each([
  [WHOLE_URL, "http://HOST/v1beta/bookings?format=json&since=2030-01-01"],
  [{ headers: { Stage: "${env:V}" } }, "book"],
  [{ headers: { Folder: "${env:V}" } }, "../cents"],
  [{ headers: { Port: "${env:V}" } }, "8080"],
])("with %j and %s, ordinary words in a result are left alone", async (members, value) => {
  const reply = { bookings: ["/v1beta/bookings/7"], format: "json", day: "2030-01-01", cents: 180800 };
  const { agent } = await setUp(members, value, 200, () => reply);
  expect((await agent.call()).output).toEqual(reply);
});

test("whatever mix of secrets and references an agent writes is hidden alike with and without the environment, and comes back", () => {
  setEnv({ V: "s3cr3t/t0ken" });
  const secrets = Secrets.in({ headers: { key: "${env:V}" } });
  const pieces = [
    "s3cr3t/t0ken",
    "s3cr3t%2Ft0ken",
    "${env:V}",
    "${env:V#encoded}",
    "${env:",
    "literal:",
    "V",
    "#value}",
    "}",
    "$",
    " ",
  ];
  const text = fc.array(fc.constantFrom(...pieces)).map((chosen) => chosen.join(""));
  const holds = (input, said) => {
    const forCall = secrets.of({ input });
    const output = forCall.mask("result").hide(said);
    expect(output).not.toContain("s3cr3t");
    expect(maskBy(forCall.fingerprints(), "result").hide(said)).toBe(output);
    expect(secrets.restore({ input, output }).output).toBe(said);
    if (!said.includes("s3cr3t")) expect(asShown(output)).toBe(said);
  };
  fc.assert(fc.property(text, text, holds), { numRuns: 500 });
});
