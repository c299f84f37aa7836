// The capabilities that `onboard` calls. Ledgers stand in for the services.
import { defineCapability, type Capability } from "invoq";
import { z } from "zod";
import { Ledger } from "../shop/ledger.js";

const customer = z.object({ customer: z.string() });

/** An effect that makes one entry, and is undone by removing it. */
function entryIn<Input extends object>(
  id: string,
  ledger: string,
  input: z.ZodType<Input, Input>,
): Capability<Input, { id: string }, Input> {
  return defineCapability({
    id,
    input,
    mutation: true,
    async run(entry, { idempotencyKey }) {
      await new Ledger(ledger).add(idempotencyKey, entry);
      return { id: idempotencyKey };
    },
    reconcile: (_, { idempotencyKey }) => new Ledger(ledger).verdictOn(idempotencyKey, { id: idempotencyKey }),
    compensate: (_, { idempotencyKey }) => new Ledger(ledger).remove(idempotencyKey),
  });
}

export const createCrm = entryIn("create-crm", "crm", customer);
export const createMailbox = entryIn("create-mailbox", "mailboxes", customer);
export const createBilling = entryIn("create-billing", "billing", customer);
export const startReview = entryIn("start-review", "reviews", customer);
export const charge = entryIn("charge", "charges", customer.extend({ cents: z.int() }));

/** An account is ready when it is asked after for the second time. */
export const crmStatus = defineCapability({
  id: "crm-status",
  input: z.object({ id: z.string() }),
  async run({ id }, { idempotencyKey }) {
    const polls = new Ledger(`polls/${encodeURIComponent(id)}`);
    await polls.add(idempotencyKey, {});
    return { ready: (await polls.entries()).length > 1 };
  },
});

export const sendMail = defineCapability({
  id: "mail-customer",
  input: customer.extend({ text: z.string() }),
  mutation: true,
  run: (mail, { idempotencyKey }) => new Ledger("mails").add(idempotencyKey, mail),
  reconcile: (_, { idempotencyKey }) => new Ledger("mails").verdictOn(idempotencyKey, undefined),
  compensate: false,
});
