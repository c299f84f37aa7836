// A subscription, for as long as its customer stays. Each month is a run of its own, which continues the one before.
import { defineWorkflow } from "invoq";
import { z } from "zod";
import { daysAfter, monthsAfter } from "./calendar.js";
import { charge, mail, setAccess } from "./services.js";

const CENTS = { solo: 900, team: 4900 };
const TRIAL_DAYS = 14;
/** A card that is declined is tried again so many days after the payment was due. */
const DUNNING_DAYS = [3, 7, 14];

const plans = z.enum(["solo", "team"]);

export const subscription = defineWorkflow({
  id: "subscription",
  goal: "Bill a customer each month, until they cancel or do not pay.",
  input: z.object({
    customer: z.string(),
    plan: plans,
    trialEnd: z.date().optional(),
    monthsPaid: z.int().default(0),
  }),
  messages: {
    plan: z.object({ plan: plans }),
    cancel: z.object({ why: z.string().optional() }),
  },
  async run({ customer, plan, trialEnd, monthsPaid }, flow) {
    if (!trialEnd) {
      trialEnd = daysAfter(flow.now(), TRIAL_DAYS);
      await flow.step(setAccess, { customer, plan });
      await flow.step(mail, { customer, text: "Welcome! Your trial has begun." });
    }
    const due = monthsAfter(trialEnd, monthsPaid);

    /** A change of plan holds at once, and is billed from the next payment on. */
    async function cancelsBefore(until: Date): Promise<boolean> {
      for (;;) {
        const message = await flow.receive(["plan", "cancel"], { until });
        if (message?.type !== "plan") return message !== null;
        plan = message.data.plan;
        await flow.step(setAccess, { customer, plan });
      }
    }

    /** The customer keeps what they have paid for. */
    async function end(reason: "cancelled" | "unpaid"): Promise<{ reason: string; monthsPaid: number }> {
      await flow.step(mail, { customer, text: `Your subscription ends, since it is ${reason}.` });
      await flow.sleepUntil(due);
      await flow.step(setAccess, { customer, plan: null });
      return { reason, monthsPaid };
    }

    for (const daysLate of [0, ...DUNNING_DAYS]) {
      if (await cancelsBefore(daysAfter(due, daysLate))) return end("cancelled");
      const { paid } = await flow.step(charge, { customer, cents: CENTS[plan], month: monthsPaid + 1 });
      if (paid) return flow.continueAsNew({ customer, plan, trialEnd, monthsPaid: monthsPaid + 1 });
      await flow.step(mail, { customer, text: "Your card was declined. Please check it." });
    }
    return end("unpaid");
  },
});
