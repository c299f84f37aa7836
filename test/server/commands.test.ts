import { expect, test } from "vitest";
import { opensWithin } from "../../src/local-redis/ports.js";
import { gated } from "../support/steps.js";
import { until } from "../support/until.js";
import { createWorld } from "../support/world.js";
import { callerOf, createServedWorld } from "./support.js";

async function started(command, pattern) {
  await until(() => pattern.test(command.stdout) || command.ended, "the command to start");
  expect(command.stdout, command.stderr).toMatch(pattern);
  return pattern.exec(command.stdout).groups;
}

test("serve honours the tokens that the command line makes and revokes, and stops on SIGTERM", async () => {
  const world = await createWorld();
  const serve = world.spawn("serve", "--port", "0");
  const created = await world.cli("tokens", "create", "dana", "--rights", "approve,operate", "--roles", "finance");
  const { url } = await started(serve, /Serving on (?<url>http:\/\/127\.0\.0\.1:\d+)\n/);
  const dana = callerOf(url, created.stdout.trim());
  const { body: me } = await dana.get("/v1/me");
  expect(me).toMatchObject({ name: "dana", rights: ["approve", "operate"], roles: ["finance"] });
  expect((await fetch(`${url}/console/main.js`)).status).toBe(200);

  expect((await world.cli("tokens", "list", "--json")).json).toEqual([me]);
  expect((await world.cli("tokens", "revoke", me.id.slice(0, 8))).code).toBe(0);
  expect((await dana.get("/v1/me")).status).toBe(401);
  expect(await serve.kill("SIGTERM")).toBe(0);
});

test("serve says so when its port is taken", async () => {
  const { world, url } = await createServedWorld();
  const { code, stderr } = await world.cli("serve", "--port", new URL(url).port);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/^invoq: cannot listen .* choose another with --port\n$/)]);
});

test("a token needs a plain name and known rights, and is revoked only by its id", async () => {
  const { tokens } = (await createWorld()).client;
  await expect(tokens.create("a/b", { rights: ["enqueue"] })).rejects.toThrow(/slash/);
  await expect(tokens.create("dana", { rights: [] })).rejects.toThrow(/at least one/);
  await expect(tokens.create("dana", { rights: ["admin"] })).rejects.toThrow(/"enqueue"\|"approve"\|"operate"/);
  await expect(tokens.create("dana", { rights: ["enqueue"], roles: ["finance"] })).rejects.toThrow(/right 'approve'/);
  await tokens.create("dana", { rights: ["approve"] });
  for (const id of ["", "tok_", "dana"]) await expect(tokens.revoke(id)).rejects.toThrow(/there is no token/);
});

test("dev prints a link that is signed in, keeps its folder to itself, and keeps its runs over a restart", async () => {
  const world = await createWorld({ workflows: { w: [gated("pay", { approver: { role: "finance" } })] } });
  async function dev() {
    const command = world.spawn("dev", "--port", "0", "--as", "dana");
    const { url, token, redis } = await started(
      command,
      /(?<url>http\S+)\/#token=(?<token>\S+).*REDIS_URL=(?<redis>\S+)\n/s,
    );
    return { command, url, redis, api: callerOf(url, token) };
  }
  const before = await dev();
  const [parked, second] = await Promise.all([
    world.cli("run", "w", "--wait", "--json", "--redis", before.redis),
    world.cli("dev", "--port", "0"),
  ]);
  expect(parked.code).toBe(3);
  expect(second).toMatchObject({ code: 2, stderr: expect.stringContaining("already runs in this folder") });
  expect(await before.command.kill("SIGINT")).toBe(0);
  expect(before.command.stderr).not.toContain(before.api.token);
  expect(await opensWithin(Number(new URL(before.redis).port), 0)).toBe(false);

  const { command, url, redis, api } = await dev();
  expect(redis).toBe(before.redis);
  expect((await callerOf(url, before.api.token).get("/v1/me")).status).toBe(401);
  const { body } = await api.post(`/v1/approvals/${parked.json.approvals[0].approval_id}/approve`);
  expect(body.votes).toMatchObject([{ by: "dana", via: "http" }]);
  await until(async () => (await api.get(`/v1/runs/${body.run_id}`)).body.status === "completed");
  expect(await command.kill("SIGTERM")).toBe(0);
});
