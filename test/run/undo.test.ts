import { describe, expect, test } from "vitest";
import { giveBack } from "../../src/run/tasks/claims.js";
import { cancel } from "../../src/run/lifecycle.js";
import { resolveUndo } from "../../src/run/rollback/undo.js";
import { checkpoint, effect, inGroup } from "../engine/harness.js";
import { delegate, invoke, onError, step } from "../support/steps.js";
import { failure, success, World } from "./harness.js";

/** Carries out undos until none is left, and returns them in order. */
function undoAll(world) {
  const done = [];
  for (let [next] = world.work; next?.startsWith("undo "); [next] = world.work) {
    world.finish(next);
    done.push(next.slice("undo ".length));
  }
  return done;
}

const failForGood = (world, name) => world.fail(`undo ${name}`).fail(`undo ${name}`);
const alertsOn = (world, name) => world.alerts.filter(({ message }) => message.includes(`> ${name}'`));

test("an effect whose claim is given back before it starts goes to the next worker, with nothing to undo", () => {
  const world = new World([effect("pay")]);
  world.take("pay");
  const [{ id, claim }] = world.run.tasks;
  expect(["another", claim].map((token) => world.change((ctx) => giveBack(ctx, id, token)))).toEqual([false, true]);
  world.finish("pay");
  expect([world.run.status, world.effects]).toMatchObject(["completed", [{ outcome: "succeeded", rollback: null }]]);
});

describe("order", () => {
  test("a failed run undoes its effects newest first, nested ones included", () => {
    const catalog = { main: [effect("a"), invoke("child"), effect("d")], child: [effect("b"), effect("c")] };
    const world = new World(catalog, { rollbackOnFail: true }).finish("a").finish("b").finish("c").fail("d");
    expect(undoAll(world)).toEqual(["d", "c", "b", "a"]);
    expect([world.run.status, world.alerts]).toEqual(["failed", []]);
  });

  test("a rollback goes back to its checkpoint and no further", () => {
    const world = new World([effect("a"), checkpoint(), effect("b"), effect("c"), step("check", onError("rollback"))]);
    expect(undoAll(world.finish("a").finish("b").finish("c").fail("check"))).toEqual(["c", "b"]);
    expect(alertsOn(world, "a")).toHaveLength(1);
  });

  test("when two siblings fail, the run's failure is known before the second one's undo is chosen", () => {
    const world = new World(inGroup(effect("a"), effect("b"), effect("c")), { rollbackOnFail: true });
    const [a, b, c] = ["a", "b", "c"].map((name) => world.take(name));
    c.report(success());
    b.report(failure());
    a.report(failure());
    expect(undoAll(world)).toEqual(["b", "c", "a"]);
  });

  test("nothing is undone while a sibling that was told to stop may still be acting", () => {
    const world = new World([effect("a"), ...inGroup(effect("slow"), step("check"))], { rollbackOnFail: true });
    const slow = world.finish("a").take("slow");
    expect(world.fail("check").work).toEqual([]);
    slow.report(success());
    expect(undoAll(world)).toEqual(["slow", "a"]);
  });
});

test.each(["finished", "in flight"])(
  "a later sibling that a rollback undid, %s, is done again after the loop",
  (state) => {
    const flight = step("flight", onError("rollback", { goto_step: "flight" }));
    const world = new World([checkpoint(), ...inGroup(flight, effect("hotel"))]);
    const hotel = world.take("hotel");
    if (state === "finished") hotel.report(success());
    world.fail("flight");
    hotel.report(success());
    expect(undoAll(world)).toEqual(["hotel"]);
    expect(world.work).toEqual(["flight", "hotel"]);
  },
);

describe("an undo that fails for good", () => {
  test("holds up older ones until a person has dealt with it, under one alert", () => {
    const world = new World([effect("a"), effect("b"), step("check")], { rollbackOnFail: true });
    failForGood(world.finish("a").finish("b").fail("check"), "b");
    expect(world).toMatchObject({ work: [], run: { error: { code: "F503" } }, alerts: [{ severity: "critical" }] });
    world.change((ctx) => resolveUndo(ctx, 1, "dana", "By hand."));
    expect(undoAll(world)).toEqual(["a"]);
  });

  test.each([true, false])("hides no other effect that stands (rollbackOnFail: %s)", (rollbackOnFail) => {
    const world = new World([effect("a"), effect("b")], { rollbackOnFail });
    failForGood(world.finish("a").fail("b"), "b");
    expect([alertsOn(world, "a").length, alertsOn(world, "b").length]).toEqual([1, 1]);
  });

  test("does not stand in for the alert that an effect behind it has no undo", () => {
    const world = new World([effect("mail"), effect("b"), step("check")], { rollbackOnFail: true });
    failForGood(world.finish("mail").finish("b").fail("check"), "b");
    world.change((ctx) => resolveUndo(ctx, 1, "dana", "By hand."));
    expect(world.alerts.at(-1).message).toMatch(/standing \(1\): step 'main > mail'\. There is no way/);
  });
});

describe("a late word", () => {
  test("from a lost worker is undone again, once, however often it is repeated", () => {
    const world = new World([effect("pay")]);
    const lost = world.take("pay");
    expect(world.take("pay")).toBeNull();
    expect(undoAll(world)).toEqual(["pay"]);
    lost.report(success());
    expect(undoAll(world)).toEqual(["pay"]);
    lost.report(success());
    expect([world.work, world.run.status]).toEqual([[], "failed"]);
  });

  test("from an idempotent attempt that timed out cannot overwrite the retry's success", () => {
    const world = new World([delegate("ledger", { timeout: "1m", retry: { max: 1 } })]);
    const slow = world.take("ledger");
    slow.timeOut();
    expect(world.work).toEqual([]);
    world.passTime();
    world.finish("ledger");
    slow.report(failure());
    expect(world).toMatchObject({ effects: [{ outcome: "succeeded" }], calls: [{ status: "success", error: null }] });
  });

  test("does not undo a call that was to be left to a person", () => {
    const world = new World(inGroup(delegate("courier", { constraints: { on_fail: "notify" } }), effect("slow")));
    const [lost, slow] = [world.take("courier"), world.take("slow")];
    world.change((ctx) => cancel(ctx, "dana", null));
    world.take("courier");
    lost.report(success());
    slow.report(success());
    expect(undoAll(world)).toEqual(["slow"]);
    expect(world.effects[0].rollback.status).toBe("held");
  });
});
