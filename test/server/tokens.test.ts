// What a token may start, for how long, and who gave it out.
import { createHash } from "node:crypto";
import { defineAgent } from "invoq/ai";
import { expect, onTestFinished, test, vi } from "vitest";
import { gated, invoke, step } from "../support/steps.js";
import { until } from "../support/until.js";
import { callerOf, createServedWorld, refusal } from "./support.js";

const GATE = { requires_approval: true, approval: { approver: { kind: "human" } } };
const computed = (workflow, members = {}) => step("invoke", { input: { workflow }, ...members });
const onEvent = (event_type, more = {}) => ({
  inputs: { event: { ref: "schemas/event_schema.yaml#/event" } },
  triggers: [{ kind: "invoke" }, { kind: "event", event: { event_type, delivers_to: "event", ...more } }],
  steps: [step("pay")],
});

async function serve(workflows, agents = []) {
  const { world, url } = await createServedWorld({ workflows });
  world.write("catalog/schemas/event_schema.yaml", "event: { type: object }");
  const capabilities = ["pay", "look"].map((id) => ({ id, run() {} }));
  await (await world.worker(agents.length > 0 ? { handlers: [...capabilities, ...agents] } : {})).close();
  const shop = async (grant = {}) =>
    callerOf(url, (await world.client.tokens.create("shop", { rights: ["enqueue"], ...grant })).token);
  async function refusedTo(caller) {
    const refused = [];
    for (const workflow of Object.keys(workflows))
      if ((await caller.post("/v1/runs", { workflow })).status === 403) refused.push(workflow);
    return refused;
  }
  return { world, url, shop, refusedTo };
}

async function auditOf({ client }, filter?) {
  const entries = [];
  for await (const entry of client.audit.export(filter)) entries.push(entry);
  return entries;
}

const refunds = {
  refund: [invoke("quote"), invoke("payout", GATE)],
  quote: [gated("look")],
  payout: [invoke("transfer", { "x-for-each": { items: [1], as: "n" } })],
  transfer: { inputs: ["n"], steps: [step("pay")] },
};

test("a token without a list starts nothing below a gated invoke, and one with a list only what it names", async () => {
  const { world, shop, refusedTo } = await serve(refunds);
  const plain = await shop();
  expect(await plain.post("/v1/runs", { workflow: " payout " })).toMatchObject(
    refusal(403, "forbidden", /'payout' is behind the approval of step 'payout' in 'refund'.*--workflows payout/),
  );
  expect(await world.client.runs.list()).toEqual([]);
  expect(await refusedTo(plain)).toEqual(["payout", "transfer"]);
  expect(await refusedTo(await shop({ workflows: ["payout", "quote"] }))).toEqual(["refund", "transfer"]);
});

test("a gated invoke of a computed name puts every workflow that it could name behind its approval", async () => {
  const { shop, refusedTo } = await serve({
    refund: { inputs: ["kind"], steps: [computed("pay_${kind}", GATE)] },
    pay_card: [step("pay")],
    pay_by_hand: { triggers: [{ kind: "manual" }], steps: [step("pay")] },
    quote: [step("look")],
  });
  expect(await refusedTo(await shop())).toEqual(["pay_card"]);
});

test("a token without a list cannot name a gated workflow through another that invokes a computed name", async () => {
  const { shop, refusedTo } = await serve({
    refund: [invoke("payout", GATE)],
    payout: [step("pay")],
    small_refund: [invoke("payout")],
    dispatch: { inputs: ["name"], steps: [computed("${name}")] },
    front: [invoke("dispatch", { input: { name: "payout" } })],
  });
  expect(await refusedTo(await shop())).toEqual(["payout", "dispatch", "front"]);
});

test("a workflow that an agent gates, or reaches from behind a gate, is started only by a token that lists it", async () => {
  const agent = (id, ...tools) => defineAgent({ id, model: "never/asked", tools });
  const names = ["payout", "waivable", "required", "quote", "trusted", "deep", "namesake"];
  const { shop, refusedTo } = await serve(
    {
      ...Object.fromEntries(names.map((name) => [name, [step("pay")]])),
      payout: [invoke("transfer")],
      transfer: [step("pay")],
      outer: [invoke("helper", GATE)],
    },
    [
      agent(
        "support",
        { tool: "payout", approval: { role: "finance" } },
        { tool: "waivable", approveUnless: () => true },
        { tool: "required", requiresApproval: true },
        "quote",
        { tool: "trusted", requiresApproval: false },
        { tool: { id: "namesake", run() {} }, requiresApproval: true },
      ),
      agent("helper", "deep"),
    ],
  );
  const plain = await shop();
  expect(await refusedTo(plain)).toEqual(["payout", "waivable", "required", "deep", "transfer"]);
  expect(await plain.post("/v1/runs", { workflow: "payout" })).toMatchObject(
    refusal(403, "forbidden", /'payout' is behind the approval of tool 'payout' in 'support'/),
  );
  expect((await plain.post("/v1/runs", { workflow: "support", input: { prompt: "Hi." } })).status).toBe(201);
  expect(await refusedTo(await shop({ workflows: ["payout"] }))).not.toContain("payout");
});

test("an event is refused if it would trigger a workflow that the token may not start", async () => {
  const { shop } = await serve({
    refund: [invoke("payout", GATE)],
    payout: onEvent("due", { source_kind: "api" }),
    greet: onEvent("joined"),
  });
  const events = [{ type: "due" }, { type: "due", source_kind: "sensor" }, { type: "joined" }, { type: "other" }];
  const statusesFor = (caller) =>
    Promise.all(events.map(async (body) => (await caller.post("/v1/events", body)).status));
  expect(await statusesFor(await shop())).toEqual([403, 202, 202, 202]);
  expect(await statusesFor(await shop({ workflows: ["payout"] }))).toEqual([202, 202, 403, 202]);
});

test("a run that was accepted before its approval was published is refused when it starts", async () => {
  const { world, as } = await createServedWorld({ workflows: refunds });
  const { body } = await (await as("shop")).post("/v1/runs", { workflow: "payout" });
  await world.worker();
  expect((await world.result(body)).error).toMatchObject({
    reason: "refused",
    message: expect.stringContaining("behind the approval"),
  });
  expect(world.outside.log).toEqual([]);
});

test("a principal's run goes by its Idempotency-Key too, for that principal alone", async () => {
  const { as } = await createServedWorld({ workflows: refunds });
  const [shop, rival] = [await as("shop"), await as("rival")];
  const { body } = await shop.post("/v1/runs", { workflow: "refund" }, { "idempotency-key": "91" });
  expect((await rival.post("/v1/runs/91/cancel", {})).status).toBe(404);
  expect((await shop.post("/v1/runs/91/cancel", {})).body).toMatchObject({ run_id: body.run_id, status: "cancelled" });
});

test("a token expires by Redis's clock", async () => {
  const { world, url } = await createServedWorld();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 7_200_000, shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
  const create = (expires) => world.client.tokens.create("shop", { rights: ["enqueue"], expires });
  const [brief, lasting] = [await create("1ms"), await create("1h")];
  const me = ({ token }) => callerOf(url, token).get("/v1/me");
  await until(async () => (await me(brief)).status !== 200);
  expect(await me(brief)).toMatchObject(refusal(401, "unauthorized", /expired/));
  vi.setSystemTime(Date.now() + 4 * 7_200_000);
  expect((await me(lasting)).status).toBe(200);
});

test("the audit log says who made and who revoked a token, once, and never its secret", async () => {
  const { world } = await createServedWorld();
  const flags = "--rights enqueue --workflows a,b --expires 90d --as ada --json".split(" ");
  const { id, token, created_at, expires_at } = (await world.cli("tokens", "create", "shop", ...flags)).json;
  expect(Date.parse(expires_at) - Date.parse(created_at)).toBe(90 * 86_400_000);
  await Promise.allSettled([1, 2].map(() => world.client.tokens.revoke(id, { as: "bob" })));

  const entries = await auditOf(world);
  const grant = { token_id: id, name: "shop", rights: ["enqueue"], workflows: ["a", "b"], expires_at, run_id: null };
  expect(entries).toMatchObject([
    { type: "token.created", by: "ada", at: created_at, ...grant },
    { type: "token.revoked", by: "bob", ...grant },
  ]);
  expect(JSON.stringify(entries)).not.toContain(token);
  expect(await auditOf(world, { run: "run_a" })).toEqual([]);
  await expect(auditOf(world, { run: "r" })).rejects.toThrow("there is no run");
});

test("a token that was stored without a list or an expiry goes on working", async () => {
  const { world, url, refusedTo } = await serve(refunds);
  const stored = { id: "tok_0", name: "shop", rights: ["enqueue"], roles: [], created_at: "2026-01-01T00:00:00.000Z" };
  await world.redis.hset(
    `${world.prefix}:tokens`,
    createHash("sha256").update("old").digest("hex"),
    JSON.stringify(stored),
  );
  expect(await world.client.tokens.list()).toEqual([{ ...stored, workflows: null, expires_at: null }]);
  expect(await refusedTo(callerOf(url, "old"))).toEqual(["payout", "transfer"]);
});

test.each([
  [{ rights: ["enqueue"], workflows: [] }, /at least one workflow/],
  [{ rights: ["operate"], workflows: ["a"] }, /right 'enqueue'/],
  [{ rights: ["enqueue"], expires: "90" }, /not a duration/],
  [{ rights: ["enqueue"], expires: "0s" }, /above zero/],
])("a token with %j is refused", async (grant, message) => {
  const { world } = await createServedWorld();
  await expect(world.client.tokens.create("shop", grant)).rejects.toThrow(message);
});

test("an approval on an earlier step, or inside one, also guards what is invoked after it", async () => {
  const { shop, refusedTo } = await serve({
    refund: [invoke("quote"), gated("review"), invoke("payout")],
    release: [invoke("sign_off"), invoke("deploy")],
    sign_off: [gated("review")],
    quote: [step("look")],
    payout: [step("pay")],
    deploy: [step("push")],
  });
  expect(await refusedTo(await shop())).toEqual(["payout", "deploy"]);
});
