// The capabilities that `subscription` calls. Ledgers stand in for the services.
import { defineCapability } from "invoq";
import { z } from "zod";
import { Ledger } from "../shop/ledger.js";

const customer = z.object({ customer: z.string() });

/** A card that is declined is an answer, and no error. If no answer comes, invoq asks whether it was paid. */
export const charge = defineCapability({
  id: "charge-card",
  input: customer.extend({ cents: z.int(), month: z.int() }),
  async run(payment, { idempotencyKey }) {
    if (
      (await new Ledger("declined-cards").entries()).some((card) => customer.parse(card).customer === payment.customer)
    )
      return { paid: false };
    await new Ledger("payments").add(idempotencyKey, payment);
    return { paid: true };
  },
  reconcile: (_, { idempotencyKey }) => new Ledger("payments").verdictOn(idempotencyKey, { paid: true }),
  compensate: (_, { idempotencyKey }) => new Ledger("payments").remove(idempotencyKey),
});

export const setAccess = defineCapability({
  id: "set-access",
  input: customer.extend({ plan: z.string().nullable() }),
  idempotent: true,
  run: (access) => new Ledger("access").add(access.customer, access),
  compensate: false,
});

export const mail = defineCapability({
  id: "mail-subscriber",
  input: customer.extend({ text: z.string() }),
  run: (letter, { idempotencyKey }) => new Ledger("mails").add(idempotencyKey, letter),
  reconcile: (_, { idempotencyKey }) => new Ledger("mails").verdictOn(idempotencyKey, undefined),
  compensate: false,
});
