// The example agents, as the repository's own registry has them.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { Courier } from "../../workers/agents/courier.js";
import { driving, failure, folderWith, load, setEnv } from "./support.js";

async function example(id, env) {
  setEnv(env);
  const { agents } = await load(fileURLToPath(new URL("../../catalog/registry.yaml", import.meta.url)));
  return driving(agents.get(id));
}

test("the courier books and cancels, and refuses a call whose rollback came first", async () => {
  const courier = new Courier();
  const server = courier.serve().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const agent = await example("courier", { COURIER_URL: `http://127.0.0.1:${server.address().port}` });
  const input = { order: "A-1", postcode: "10115" };

  expect(await agent.call({ input })).toMatchObject({ output: { booking: "P-1" } });
  expect(await agent.rollBack({ input })).toMatchObject({ output: { cancelled: true } });
  await agent.rollBack({ input, call_id: "call_2" });
  expect(await agent.call({ input, call_id: "call_2" })).toMatchObject(failure("agent_error", "has been rolled back"));
  expect(courier.bookings.size).toBe(0);
});

test("the scribe writes a file in its folder whatever the id, and a rollback deletes it, twice if need be", async () => {
  const root = folderWith();
  const notes = join(root, "notes");
  const agent = await example("scribe", { SCRIBE_FOLDER: notes });
  const request = { call_id: "../escape", task: "../../etc/passwd" };

  const { output } = await agent.call(request);
  expect([readdirSync(root), readdirSync(notes)]).toEqual([["notes"], [output.file]]);
  expect(readFileSync(join(notes, output.file), "utf8")).toBe("../../etc/passwd\n");
  expect([await agent.rollBack(request), await agent.rollBack(request)]).toMatchObject(
    Array(2).fill({ kind: "success" }),
  );
  expect(readdirSync(notes)).toEqual([]);
});

test("the scribe can be asked to fail after it has written", async () => {
  const notes = folderWith();
  const agent = await example("scribe", { SCRIBE_FOLDER: notes });
  expect(await agent.call({ input: { fail: true } })).toMatchObject(
    failure("agent_error", "asked to fail", { sideEffects: [{ wrote: "call_1.txt" }] }),
  );
  expect(readdirSync(notes)).toEqual(["call_1.txt"]);
});
