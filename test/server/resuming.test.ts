import { expect, test } from "vitest";
import { askForTheLastTime, suspending } from "../support/suspensions.js";
import { createServedWorld, refusal } from "./support.js";

async function served() {
  const { state, project } = suspending();
  const { world, as } = await createServedWorld(project);
  await world.worker();
  return { world, state, dana: await as("dana", ["operate"]) };
}

test("an operator says what became of an effect, and an answer that is sent again decides nothing twice", async () => {
  const { world, state, dana } = await served();
  const run = await world.client.invoke("transfer");
  const path = `/v1/runs/${run.run_id}/resume`;
  const [{ id: step }] = (await askForTheLastTime(world, run)).waiting_for;
  expect(await dana.post(path, { output: 1, not_happened: true })).toMatchObject(refusal(400, "invalid_input"));
  expect((await dana.post(path, { not_happened: true, step })).status).toBe(200);

  await askForTheLastTime(world, run);
  expect(await dana.post(path, { not_happened: true, step })).toMatchObject(refusal(409, "conflict"));
  expect((await dana.post(path, { output: null })).status).toBe(200);
  expect(await run.result()).toMatchObject({ status: "completed", result: { wire: null } });
  expect(state.log).toEqual(["pay", "wire", "wire"]);
  expect((await dana.get(`/v1/runs/${run.run_id}/refusals`)).body.resume).toMatch(/not suspended/);
});

test("suspended runs are listed, resumed and cancelled by their reason", async () => {
  const { world, dana } = await served();
  const [bill, ship] = [await world.run("bill"), await world.run("ship")];
  const { body } = await dana.get("/v1/runs?status=suspended&reason=invalid_output");
  expect(body.items).toMatchObject([{ run_id: ship.run_id, suspension: { step: "label" } }]);

  const filter = { reason: "invalid_output" };
  expect((await dana.post("/v1/runs/resume", filter)).body).toMatchObject({
    done: 0,
    refused: [{ run_id: ship.run_id }],
  });
  expect((await dana.post("/v1/runs/resume", { ...filter, output: { code: "L-7" }, expect: 1 })).body.done).toBe(1);
  expect((await world.result(ship)).status).toBe("completed");

  expect(await dana.post("/v1/runs/cancel", { reason: "workflow_error" })).toMatchObject(
    refusal(400, "invalid_input", /note/),
  );
  expect((await dana.post("/v1/runs/cancel", { status: "suspended", reason: "workflow_error" })).body.done).toBe(1);
  expect((await world.result(bill)).status).toBe("cancelled");
});
