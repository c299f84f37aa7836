// A small head is stored with a patch, and a large one as deltas. Whatever a process has seen before, it reads the latest.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Cells } from "../../src/engine/cells.js";
import { MemoryServer } from "../../src/store/memory/server.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { readCells, readHead, readWhole } from "../../src/store/record/read.js";
import { headOf, unstored } from "../../src/store/record/snapshot.js";
import { recordOf } from "../../src/store/record/write.js";

const turn = fc.record({
  size: fc.constantFrom(10, 100, 2000, 2000, 2000, 2001, 3000),
  writes: fc.integer({ min: 1, max: 30 }),
  /** Which of the earlier moments the reader remembers, and to which Redis first falls back. */
  remembers: fc.nat(),
  fallsBackTo: fc.option(fc.nat(), { freq: 2 }),
});

test("through growth, shrinking and lost writes", async () => {
  const property = fc.asyncProperty(fc.array(turn, { minLength: 2, maxLength: 12 }), async (turns) => {
    const store = new MemoryStore(new MemoryServer(0));
    const key = store.keys.run("r");
    const moments = [];
    let count = 0;
    for (const { size, writes, remembers, fallsBackTo } of turns) {
      if (fallsBackTo !== null && moments.length > 0) {
        const { fields } = moments[fallsBackTo % moments.length];
        await store.commit({
          writes: [
            ["UNLINK", key],
            ["HSET", key, ...Object.entries(fields).flat()],
          ],
        });
      }
      const snapshot = moments.length > 0 ? await readCells(store, "r", []) : unstored();
      let run;
      for (let write = 0; write < writes; write++) {
        run = {
          id: "r",
          format: 3,
          bytes: 0,
          count: ++count,
          text: Array.from({ length: size }, (_, n) => (n === count ? "é" : n)),
        };
        const record = recordOf(store, { run, cells: new Cells(new Map(), true), trace: [] }, snapshot);
        expect(await store.commit(record)).toBe("committed");
        record.onCommitted();
      }
      moments.push({ fields: await store.hash(key), log: store.largeHeads.get("r") });
      store.largeHeads.set("r", moments[remembers % moments.length].log);
      expect([await readHead(store, "r"), headOf(await readWhole(store, "r"))]).toEqual([run, run]);
      expect(JSON.stringify(await store.hash(key)).length).toBeLessThan(5 * JSON.stringify(run).length + 100);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
