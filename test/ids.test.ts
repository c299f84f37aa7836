// Which run an id stands for.
import { expect, test } from "vitest";
import { gated } from "./support/steps.js";
import { createWorld } from "./support/world.js";

const project = { workflows: { w: [gated("pay")] } };

test("a caller's id names its own run, never one whose generated id starts with it", async () => {
  const world = await createWorld(project);
  const other = await world.client.invoke("w");
  const id = other.run_id.slice("run_".length, 6);
  await expect(world.client.runs.cancel(id)).rejects.toMatchObject({ code: "not_found" });

  for (const own of [id, `run_${id}`, "call_7", "order/7 é"]) {
    const { run_id } = await world.client.invoke("w", {}, { id: own });
    expect(await world.client.runs.cancel(own)).toMatchObject({ run_id, status: "cancelled" });
  }
  expect((await world.cli("runs", "show", "call_7", "--json")).json).toMatchObject({ id: "call_7", workflow: "w" });
  expect((await world.client.runs.show(other.run_id)).status).toBe("pending");
});

test("a whole generated id names its run, whatever ids callers choose", async () => {
  const { client } = await createWorld(project);
  const { run_id } = await client.invoke("w");
  await client.invoke("w", {}, { id: run_id });
  expect((await client.runs.show(run_id)).run_id).toBe(run_id);
});

test("an approval goes by its run's caller's id, and not by its own without the prefix", async () => {
  const world = await createWorld(project);
  await world.worker();
  const [{ approval_id }] = (await world.run("w", {}, { id: "refund-42" })).approvals;
  await expect(world.client.approvals.approve(approval_id.slice(4, 8))).rejects.toMatchObject({ code: "not_found" });
  expect(await world.client.approvals.approve("refund-42")).toMatchObject({ approval_id, status: "approved" });
  expect((await world.client.audit.export({ run: "refund-42" }).next()).value).toMatchObject({ approval_id });
});
