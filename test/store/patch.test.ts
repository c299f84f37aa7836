// A step writes only what it has changed in a small head.
import fc from "fast-check";
import { expect, test } from "vitest";
import { applyPatch, patchOf } from "../../src/util/patch.js";

const names = fc.constantFrom("a", "b", "0", "to", "__proto__", "constructor");
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, undefined, 0, 1, "", "to", true),
    fc.array(tie("value"), { maxLength: 2 }),
    fc.array(fc.tuple(names, tie("value")), { maxLength: 2 }).map(Object.fromEntries),
  ),
}));
const stored = (json) => JSON.parse(JSON.stringify(json));

test("a patch turns one value into the other, and there is none between two that are written alike", () => {
  const property = fc.property(value, value, (one, other) => {
    const [before, after] = [stored([one]), [other]];
    const patch = patchOf(before, after);
    expect(patch === undefined).toBe(JSON.stringify(before) === JSON.stringify(after));
    applyPatch(before, stored(patch ?? []));
    expect(JSON.stringify(before)).toBe(JSON.stringify(after));
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test("it has only what differs", () => {
  const before = { id: "run", tasks: [{ id: 1, queue: "default" }], counts: { tasks: 1 } };
  const after = { id: "run", tasks: [{ id: 2, queue: "default" }], counts: { tasks: 1, effects: 1 } };
  expect(patchOf(before, after)).toEqual(["tasks", [0, ["id", 2]], "counts", { to: after.counts }]);
});
