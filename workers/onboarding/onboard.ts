// A saga as plain TypeScript. Each `flow` call is a durable step, and whatever fails, all that was done is undone.
import { defineWorkflow } from "invoq";
import { z } from "zod";
import { charge, createBilling, createCrm, createMailbox, crmStatus, sendMail, startReview } from "./services.js";

const kycResult = z.object({ verdict: z.string() });

export const onboard = defineWorkflow({
  id: "onboard",
  goal: "Set up a new customer.",
  input: z.object({ customer: z.string(), seats: z.int().min(1) }),
  onFail: "rollback",
  async run({ customer, seats }, flow) {
    const [crm] = await Promise.all([
      flow.step(createCrm, { customer }),
      flow.step(createMailbox, { customer }),
      flow.step(createBilling, { customer }),
    ]);
    while (!(await flow.step(crmStatus, { id: crm.id })).ready) await flow.sleep("30s");

    let kyc = await flow.waitFor("kyc.done", { correlate: { customer }, timeout: "1d" });
    if (!kyc) {
      await flow.step(sendMail, { customer, text: "Please finish your identity check." });
      kyc = await flow.waitFor("kyc.done", { correlate: { customer }, timeout: "6d" });
    }
    if (!kyc) throw new Error("The identity check was never finished.");

    const { verdict } = kycResult.parse(kyc);
    if (verdict === "clear") await flow.step(sendMail, { customer, text: "Welcome!" });
    else if (verdict === "unsure") await flow.step(startReview, { customer });
    else throw new Error(`The identity check ended "${verdict}".`);

    const cents = seats * (seats < 100 ? 900 : 720);
    await flow.step(charge, { customer, cents }, { requiresApproval: cents > 100_000, approval: { role: "finance" } });
    return { account: crm.id, cents };
  },
});
