// Who may decide, what they see, and what is kept of it.
import { expect, test } from "vitest";
import { deferred, gated, invoke, step } from "./support/steps.js";
import { passes } from "./support/until.js";
import { createWorld } from "./support/world.js";

async function parked(project, options = {}) {
  const world = await createWorld(project);
  const worker = await world.worker();
  const run = await world.run("w", {}, options);
  return { world, worker, run, id: (await world.approval()).approval_id, approvals: world.client.approvals };
}

const exported = async (world, ...flags) =>
  (await world.cli("audit", "export", ...flags)).stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test.each([gated, deferred])(
  "approve, reject, expiry and cancel race; one verdict is stored, and the run follows it (%o)",
  async (gate) => {
    const world = await createWorld({
      workflows: { w: [gate("pay", { approval: { expires: "150ms" } })] },
      capabilities: { pay: { mutation: true } },
    });
    await world.worker();
    const rivals = [1, 2, 3].map(() => world.anotherClient());
    for (let round = 0; round < 12; round++) {
      const { run_id, approvals } = await world.run("w");
      const { approval_id: id, expires_at } = approvals[0];
      // Every other round is run right at the expiry.
      if (round % 2) await passes(Date.parse(expires_at) - 15);
      const moves = [
        (client) => client.approvals.approve(id),
        (client) => client.approvals.reject(id),
        (client) => client.runs.cancel(run_id),
      ];
      await Promise.allSettled(rivals.map((client, n) => moves[(n + round) % 3](client)));

      const run = await world.result({ run_id });
      const [{ status, votes }] = run.approvals;
      const paid = world.outside.requests.filter(({ runId }) => runId === run_id).length;
      const follows = {
        approved: [undefined, "cancelled"],
        rejected: ["rejected"],
        expired: ["expired"],
        withdrawn: ["cancelled"],
      };
      expect(follows[status]).toContain(run.error?.reason);
      expect(votes.map(({ decision }) => decision)).toEqual(
        ["approved", "rejected"].filter((decision) => decision === status),
      );
      expect(paid).toBeLessThanOrEqual(status === "approved" ? 1 : 0);
    }
  },
);

test("one person is one vote however they spell their name, and one rejection ends it", async () => {
  const { world, run, id, approvals } = await parked({
    workflows: { w: [gated("pay", { approver: { min_approvers: 2 } })] },
  });
  expect((await approvals.approve(id, { as: "dana" })).status).toBe("pending");
  for (const as of ["dana", "Dana", "dana ", "da\u200bna", "ｄａｎａ"])
    await expect(approvals.approve(id, { as })).rejects.toThrow("already");
  expect((await approvals.show(id)).votes).toHaveLength(1);
  expect((await approvals.approve(id, { as: "eli" })).status).toBe("approved");
  expect((await world.result(run)).status).toBe("completed");

  const next = await world.run("w");
  await world.approve();
  await world.reject(undefined, "eli");
  expect((await world.result(next)).error.reason).toBe("rejected");
  expect(world.outside.log).toEqual(["pay"]);
});

test("where approvers.yaml exists only those named decide, in their roles, as of today's catalog", async () => {
  const workflows = { w: [gated("pay", { approver: { role: "finance" } })] };
  const approvers = [
    { name: "Dana", roles: ["finance"] },
    { name: "eli", roles: ["ops"] },
    { name: "fay", roles: ["finance"] },
  ];
  const { world, id, approvals } = await parked({ workflows, approvers });
  await expect(approvals.reject(id, { as: "mallory" })).rejects.toMatchObject({ code: "forbidden" });
  await expect(approvals.approve(id, { as: "eli" })).rejects.toThrow("needs the role 'finance'");
  expect([await approvals.list({ role: "ops" }), await approvals.list({ role: "finance" })]).toMatchObject([
    [],
    [{ approval_id: id }],
  ]);

  world.define({ workflows, approvers: approvers.slice(0, 2) });
  expect((await world.cli("publish")).code).toBe(0);
  await expect(approvals.approve(id, { as: "fay" })).rejects.toMatchObject({ code: "forbidden" });
  expect((await approvals.approve(id, { as: "dana" })).status).toBe("approved");
});

test("x-forbid-self bars whoever asked for the run, and a run that names nobody is refused", async () => {
  const workflows = { w: [invoke("inner")], inner: [gated("pay", { "x-forbid-self": true })] };
  const { world, id, approvals } = await parked({ workflows }, { as: "Dana" });
  await expect(approvals.approve(id, { as: " dana" })).rejects.toThrow("asked for this run");
  expect((await approvals.approve(id, { as: "eli" })).status).toBe("approved");
  await expect(world.client.invoke("w")).rejects.toThrow("say who asks for it");
});

test("--digest makes a decision conditional on what was read", async () => {
  const { world, id, approvals } = await parked({ workflows: { w: [gated("pay", { input: { cents: 5 } })] } });
  expect((await world.cli("approvals", "approve", id, "--digest", "0".repeat(64))).code).toBe(2);
  const { digest } = await approvals.show(id);
  expect((await world.cli("approvals", "approve", id.slice(0, 9), "--digest", digest.toUpperCase())).code).toBe(0);
});

test.each([gated, deferred])("an item expires with nobody watching (%o)", async (gate) => {
  const world = await createWorld({ workflows: { w: [gate("pay", { approval: { expires: "300ms" } })] } });
  await world.worker();
  const run = await (await world.client.invoke("w")).result();
  expect(run).toMatchObject({ error: { code: "F502", reason: "expired" }, approvals: [{ status: "expired" }] });
});

test("approvals show gives all that an approver needs, and a hostile value as inert text", async () => {
  const hostile = "\u001b[2J\u009b1m<b>\u202egpj.exe\r\nApproved";
  const pay = deferred("pay", {
    approval: { shows: ["${find.payee}"], expires: "2h" },
    input: { cents: "${find.cents}", via: "card" },
  });
  const world = await createWorld({
    workflows: { w: [invoke("inner"), step("ahead"), step("close")], inner: [step("find"), pay, step("mail")] },
    capabilities: { mail: { mutation: true }, close: { mutation: true } },
  });
  world.outside.on("find", { payee: hostile, cents: 5 });
  await world.worker();
  const [{ approval_id: id }] = (await world.run("w", {}, { as: hostile })).approvals;

  const { stdout } = await world.cli("approvals", "show", id);
  for (const part of [
    "w > inner > pay",
    "Do pay.",
    "${find.payee}",
    "cents: 5  from ${find.cents}",
    "inner > mail, w > close",
    "0 of 1",
    "in 2.0h",
    "\\u202egpj.exe",
  ]) {
    expect(stdout).toContain(part);
  }
  const json = await world.cli("approvals", "show", id, "--json");
  expect(json.json.shown).toEqual([hostile]);
  for (const text of [stdout, json.stdout]) expect(text.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}]/u);
});

test("the audit log has who decided what, when, via what and why, even when the run is gone", async () => {
  const pay = gated("pay", { approver: { min_approvers: 2 }, input: { cents: 5 } });
  const { world, run, id, approvals } = await parked({ workflows: { w: [pay] } }, { as: "app" });
  await approvals.approve(id, { as: "dana" });
  await world.cli("approvals", "approve", id, "--as", "eli", "--note", "Receipt seen");
  await world.result(run);
  await world.redis.del(`${world.prefix}:run:${run.run_id}`);

  const about = {
    approval_id: id,
    run_id: run.run_id,
    step: "pay",
    requested_by: "app",
    at: expect.stringMatching(/Z$/),
  };
  expect(await exported(world, "--run", run.run_id, "--since", "1h")).toMatchObject([
    { ...about, type: "approval.requested", shown: [{ cents: 5 }] },
    { ...about, type: "approval.vote", by: "dana", decision: "approved", via: "library", note: null },
    { ...about, type: "approval.vote", by: "eli", via: "cli", note: "Receipt seen" },
    { ...about, type: "approval.approved" },
  ]);
});

test("a parked run ends on the version that it started with, though the workflow is gone", async () => {
  const { world, worker, run } = await parked({
    workflows: { w: [deferred("pay", { input: { cents: 5 } }), invoke("inner")], inner: [step("mail")] },
  });
  await worker.close();
  world.define({ workflows: { other: [step("pay"), step("mail")] } });
  await world.cli("publish");
  await world.worker();
  await world.approve();

  expect(await world.result(run)).toMatchObject({ status: "completed", catalog_version: worker.version });
  expect(world.outside.requests).toMatchObject([{ name: "pay", input: { cents: 5 } }, { name: "mail" }]);
  await expect(world.client.invoke("w")).rejects.toThrow("has no workflow 'w'");
});

test("if the new workers lack its handler, the run says so, people are told, and it goes on when one appears", async () => {
  const old = { workflows: { w: [deferred("pay")] } };
  const { world, worker, run } = await parked(old);
  await worker.close();
  world.define({ workflows: { other: [step("look")] } });
  await world.cli("publish");
  const lacking = await world.worker();
  await world.approve();

  const waiting = await world.reaches(run, ({ status }) => status === "waiting");
  expect(waiting.waiting_for).toMatchObject([
    { kind: "worker", step: "pay", reason: expect.stringContaining("'pay'") },
  ]);
  expect(await world.client.inbox.list()).toMatchObject([{ kind: "alert", run_id: run.run_id }]);
  expect(await world.client.doctor()).toContainEqual(expect.objectContaining({ check: "runs", severity: "error" }));
  await lacking.close();
  world.define(old);
  await world.worker();
  expect((await world.result(run)).status).toBe("completed");
});
