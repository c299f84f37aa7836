import { expect, test } from "vitest";
import { Releases } from "../../workers/deploy/releases.js";
import { approvalOf, createExample } from "./support.js";

const deploy = (world, service, version) => world.client.invoke("deploy", { service, version }, { as: "ravi" });
const liveVersion = (world, service) => new Releases(service, world.dir).live();
const waitsForSlot = ({ waiting_for }) => waiting_for.some(({ kind }) => kind === "place");

async function approved(world, run) {
  const { approval_id } = await approvalOf(world, run);
  for (const as of ["dana", "eli"]) await world.client.approvals.approve(approval_id, { as });
  return run;
}

test("only two people other than the requester can put a version live, and only a failure pages", async () => {
  const { world, startWorker, ledger } = await createExample("deploy.yaml");
  const { approvals } = world.client;
  await startWorker();
  const input = { service: "checkout", version: "1.0.0" };

  const direct = await world.cli("agent", "invoke", "deployer", "Ship it.", "--input", JSON.stringify(input), "--json");
  expect(direct.json.error).toMatchObject({
    error_code: "agent_unavailable",
    error_message: expect.stringContaining("direct: false"),
  });
  await expect(world.client.invoke("deploy", input)).rejects.toThrow("say who asks for it");
  await expect(deploy(world, "Check out", "1.0.0")).rejects.toThrow("input/service");

  const rejected = await deploy(world, "checkout", "0.9.0");
  await approvals.reject((await approvalOf(world, rejected)).approval_id, { as: "dana" });
  expect(await rejected.result()).toMatchObject({ status: "failed", error: { reason: "rejected" } });

  const run = await deploy(world, "checkout", "1.0.0");
  const { approval_id } = await approvalOf(world, run);
  await expect(approvals.approve(approval_id, { as: "ravi" })).rejects.toThrow("asked for this run");
  expect((await approvals.approve(approval_id, { as: "dana" })).status).toBe("pending");
  expect(await liveVersion(world, "checkout")).toBeNull();
  await approvals.approve(approval_id, { as: "eli" });
  expect(await run.result()).toMatchObject({ status: "completed", result: { health: { ok: true, version: "1.0.0" } } });
  expect(await ledger("pages")).toEqual([]);

  const unbuilt = await approved(world, await deploy(world, "checkout", "latest"));
  expect(await unbuilt.result()).toMatchObject({ status: "escalated", rollback_status: "completed" });
  expect(await ledger("pages")).toEqual([{ text: expect.stringContaining("checkout latest failed") }]);
  expect(await liveVersion(world, "checkout")).toBe("1.0.0");
});

test("a bad version is rolled back and paged for before its service's next deploy, though a worker is killed", async () => {
  const { world, startWorker, ledger } = await createExample("deploy.yaml");
  await new Releases("checkout", world.dir).add("earlier", "1.0.0");
  const doomed = await startWorker();
  const release = world.outside.hold("check-health");
  const bad = await approved(world, await deploy(world, "checkout", "1.1.0-broken"));
  await world.outside.arrival("check-health");
  expect(await liveVersion(world, "checkout")).toBe("1.1.0-broken");

  const next = await deploy(world, "checkout", "1.1.1");
  await world.reaches(next, waitsForSlot);
  const other = await approved(world, await deploy(world, "search", "2.0.0"));
  await world.outside.arrival("check-health", 2);

  await doomed.kill();
  release();
  await startWorker();

  await approvalOf(world, next);
  expect(await liveVersion(world, "checkout")).toBe("1.0.0");
  expect(await bad.result()).toMatchObject({ status: "escalated", rollback_status: "completed" });
  expect(await ledger("pages")).toEqual([{ text: expect.stringContaining("checkout 1.1.0-broken failed") }]);

  await approved(world, next);
  expect([await next.result(), await other.result()]).toMatchObject([{ status: "completed" }, { status: "completed" }]);
  expect(await liveVersion(world, "checkout")).toBe("1.1.1");
  expect(await ledger("releases/search")).toMatchObject([{ version: "2.0.0" }]);
});
