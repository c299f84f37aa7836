// Every stored value passes the store's codec.
import { randomBytes } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import {
  findLostEffect,
  keepLateOutcome,
  keepLostEffect,
  takeLostEffect,
} from "../src/operations/losses/lost-effects.js";
import { PLAIN } from "../src/store/codec.js";
import { contentsOf } from "./formats/dataset.js";
import { audited } from "./support/audit.js";
import { delegate, gated, invoke, step } from "./support/steps.js";
import { until } from "./support/until.js";
import { createWorld } from "./support/world.js";

const MARKER = "12 Ada Lane";

/** Like encryption, it never stores a text the same way twice, and refuses what it has not stored. */
const scrambling = {
  encode: (text) => `${randomBytes(6).toString("hex")}~${Buffer.from(text).toString("hex")}`,
  decode(stored) {
    if (!/^[0-9a-f]{12}~/.test(stored)) throw new Error(`This was not encoded: ${stored}`);
    return Buffer.from(stored.slice(13), "hex").toString();
  },
};

/** For every store of this process, until the test ends. */
function scramble() {
  const plain = { ...PLAIN };
  Object.assign(PLAIN, scrambling);
  onTestFinished(() => void Object.assign(PLAIN, plain));
}

const address = { address: "${address}" };
const project = {
  workflows: {
    w: {
      inputs: ["address"],
      steps: [
        step("receive", { timeout: "1h", wait: { event_type: "moved", correlate: address } }),
        delegate("courier", { task: address }),
        invoke("item", { "x-for-each": { items: ["${address}"], as: "address" } }),
        step("check", { input: address }),
      ],
    },
    item: { inputs: ["address"], steps: [gated("ship", { input: address })] },
  },
  agents: { courier: {} },
};

/** What users see of one run, and the kinds of keys that hold the marker. */
async function serve() {
  const world = await createWorld(project);
  const { client, outside } = world;
  const webhooks = [{ id: "hook", url: `${outside.url}/hook`, format: "slack", types: ["approval.requested"] }];
  world.write("catalog/registry.yaml", stringify({ ...world.read("catalog/registry.yaml"), webhooks }));
  let posted;
  outside.on("hook", ({ raw, response }) => {
    posted = raw;
    response.writeHead(503, { "Retry-After": "3600" }).end();
  });
  outside.on("courier", ({ input }) => ({ handoff: input }));
  outside.on("check", ({ input }) => Promise.reject(new Error(`Nobody lives at ${input.address}.`)));
  const worker = await world.worker();
  await client.tokens.create(MARKER, { rights: ["enqueue"] });
  const run = await client.invoke("w", { address: MARKER });
  await client.events.send("moved", { address: MARKER });
  const approval = await world.approval();
  await client.approvals.approve(approval.approval_id, { as: "dana", note: MARKER });
  const { status, error } = await run.result();
  await until(() => posted);
  const seen = {
    status,
    error,
    inputs: approval.inputs,
    isPosted: posted.includes(MARKER),
    handoff: (await client.agents.handoff("H-001")).context,
    inbox: (await client.inbox.list({ all: true })).map(({ kind }) => kind).sort(),
    notes: (await audited(client)).flatMap(({ note }) => note ?? []),
    tokens: (await client.tokens.list()).map(({ name }) => name),
    workers: (await client.workers()).length,
  };
  await worker.close();
  const holding = (await contentsOf(world)).filter(([, value]) => value.includes(MARKER));
  return { seen, holding: [...new Set(holding.map(([key]) => /^(q:)?[^:]+/.exec(key)[0]))] };
}

test("with a codec, Redis holds no value as it was given, and users see the same", async () => {
  const plain = await serve();
  expect(plain.seen).toMatchObject({ status: "failed", isPosted: true, notes: [MARKER], handoff: { address: MARKER } });
  expect(plain.holding).toEqual(
    expect.arrayContaining(["run", "feed", "audit", "audit-values", "events", "handoff", "tokens", "q:webhooks"]),
  );
  scramble();
  expect(await serve()).toEqual({ seen: plain.seen, holding: [] });
});

test("with a codec, an event's job and a lost effect hide their values, and are read back", async () => {
  scramble();
  const world = await createWorld(project);
  const { store } = world.client;
  await world.client.events.send("moved", { address: MARKER });
  const running = {
    owner: "o",
    runs: [],
    tags: {},
    token: "t",
    route: "r",
    step: "s",
    key: "k",
    startedAt: 0,
    input: { to: MARKER },
  };
  const outcome = { kind: "output", value: MARKER };
  await keepLostEffect(store, running);
  await keepLateOutcome(store, running, outcome);
  expect(await world.queue("events").count()).toBe(1);
  expect(JSON.stringify(await contentsOf(world))).not.toContain(MARKER);

  const { effect } = await findLostEffect(store, running);
  expect(effect).toEqual({ ...running, outcome });
  expect(await takeLostEffect(store, running)).toBe(false);
  expect([await takeLostEffect(store, effect), await takeLostEffect(store, effect)]).toEqual([true, false]);
  await world.worker();
  await until(async () => (await world.keys("q:events:event-*")).length === 0);
});
