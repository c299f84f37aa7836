// Loaded into the workers: the kinds of run that are code.
const define = (id, run) => ({ kind: "workflow", id, onFail: "rollback", run });

export function codeOf(defects) {
  const prices = defects.includes("typo") ? {} : { standard: { cents: 100 } };
  const price = () => prices.standard.cents;

  const item = define("coded-item", async ({ tag }, flow) => {
    await flow.step("charge", { tag });
    return { cents: price() };
  });

  return [
    item,
    define("coded", async ({ tag }, flow) => {
      await Promise.all([flow.step("reserve", { tag }), flow.invoke("item", { tag })]);
      // A replay with another winner, time or number would make another call, and the run would never end.
      const first = await Promise.race([
        flow.step("look", { tag }).then(() => "look"),
        flow.sleep("50ms").then(() => "sleep"),
      ]);
      await flow.step("ship", { tag, first, at: flow.now(), chance: flow.random() });
      price();
      await flow.step("pay", { tag }, { requiresApproval: true });
    }),
    define("transacted", async ({ tag, items }, flow) => {
      try {
        await flow.transaction(async () => {
          await flow.step("stamp", { tag });
          price();
          await flow.step("refuse", { tag });
        });
      } catch (error) {
        if (error.step !== "refuse") throw error;
      }
      await flow.forEach(
        item,
        items.map((tag) => ({ tag })),
        { concurrency: 2 },
      );
    }),
    define("thrown", async ({ tag }, flow) => {
      await flow.invoke(item, { tag });
      await flow.delegate("courier", { tag });
      throw new Error("It has changed its mind.");
    }),
  ];
}
