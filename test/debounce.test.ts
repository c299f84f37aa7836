import { expect, test } from "vitest";
import { code, setUp } from "./code/support.js";
import { kitOf } from "./support/kit.js";

const workflow = code("w", (input, flow) => ({ ...input, second: new Date(flow.now()).getUTCSeconds() }));

test("invocations with one key share a run, which starts after the last with that one's input and tags", async () => {
  const { kit } = await kitOf({ handlers: [workflow] });
  const invoke = (n, key, maxWait?) =>
    kit.invoke("w", { n }, { tags: { n: `${n}` }, as: `p${n}`, debounce: { key, period: "5s", maxWait } });
  const handles = [];
  for (const n of [0, 1, 2, 3]) {
    handles.push([await invoke(n, "a"), await invoke(n, "b", "7s")]);
    await kit.clock.advance("3s");
  }
  const results = await Promise.all(handles.flat().map(async (run) => [run.created, (await run.result()).result]));
  const [a, early, late] = [
    { n: 3, second: 14 },
    { n: 2, second: 7 },
    { n: 3, second: 14 },
  ];
  expect(results.filter((_, at) => at % 2 === 0)).toEqual([true, false, false, false].map((created) => [created, a]));
  expect(results.filter((_, at) => at % 2 === 1)).toEqual([
    [true, early],
    [false, early],
    [false, early],
    [true, late],
  ]);
  const filters = [{ tags: { n: "0" } }, { tags: { n: "3" } }, { requestedBy: "p0" }, { requestedBy: "p2" }];
  expect(await Promise.all(filters.map((filter) => kit.runs.count(filter)))).toEqual([0, 2, 0, 1]);
});

test("a run that has been cancelled takes no more, and an id or a delay is refused", async () => {
  const { kit } = await kitOf({ handlers: [workflow] });
  const debounce = { key: "a", period: "5s" };
  await kit.runs.cancel((await kit.invoke("w", { n: 0 }, { debounce })).run_id);
  expect((await (await kit.invoke("w", { n: 1 }, { debounce })).result()).result).toEqual({ n: 1, second: 5 });
  for (const more of [{ id: "x" }, { delay: "1s" }])
    await expect(kit.invoke("w", {}, { debounce, ...more })).rejects.toThrow("leave out id and delay");
});

test("many clients at once, and the command line, get one run", async () => {
  const { world } = await setUp("real workers", workflow);
  const debounce = { key: "a", period: "1h" };
  const handles = await Promise.all(
    [1, 2, 3, 4, 5, 6].map((n) => world.anotherClient().invoke("w", { n }, { debounce })),
  );
  const { json } = await world.cli(
    "run",
    "w",
    "--input",
    '{"n": 7}',
    "--debounce",
    "1h",
    "--debounce-key",
    "a",
    "--json",
  );
  expect(json).toMatchObject({ created: false, status: "pending", input: { n: 7 } });
  expect(new Set([...handles, json].map(({ run_id }) => run_id)).size).toBe(1);
  expect(handles.filter(({ created }) => created)).toHaveLength(1);
});
