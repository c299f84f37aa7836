// Commits that go to Redis in one request are still made one by one.
import { expect, test, vi } from "vitest";
import { STORES } from "./stores.js";

test("one that is stale, refused or fails leaves the others alone", async () => {
  const { store } = await STORES.Redis();
  const keyOf = (name) => store.keys.run(name);
  const making = (name, more = {}) => ({
    revision: { key: keyOf(name), from: "", to: "1" },
    writes: [["HSET", keyOf(name), "rev", "1"]],
    ...more,
  });
  await store.commit({ writes: [["SET", keyOf("broken"), "text"]] });
  const requests = vi.spyOn(store.connection, "run");
  const commits = [
    making("broken"),
    making("stale", { revision: { key: keyOf("stale"), from: "0", to: "1" } }),
    making("refused", { guards: [{ read: ["GET", keyOf("absent")], expected: "here" }] }),
    making("made"),
  ];
  const outcomes = await Promise.all(commits.map((commit) => store.commit(commit).catch(String)));
  expect(outcomes).toEqual([expect.stringContaining("WRONGTYPE"), "stale", "refused", "committed"]);
  expect(requests).toHaveBeenCalledOnce();
  expect(await Promise.all(["stale", "refused", "made"].map((name) => store.field(keyOf(name), "rev")))).toEqual([
    null,
    null,
    "1",
  ]);
});

test("a key with half a surrogate pair is read as it is written", async () => {
  const { store } = await STORES.Redis();
  const key = store.keys.run("\ud83d");
  await store.commit({ writes: [["SET", key, "é😀"]] });
  expect(await store.get(key)).toBe("é😀");
});
