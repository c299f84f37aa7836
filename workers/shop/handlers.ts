import { defineCapability, StepError } from "invoq";
import { z } from "zod";
import { Ledger } from "./ledger.js";
import { ORDERS, type Order } from "./orders.js";

const payouts = new Ledger("payouts");
const mails = new Ledger("mails");

function orderOf(id: string): Order {
  const order = ORDERS.get(id);
  if (!order) throw new StepError(`there is no order ${id}`, { retry: false });
  return order;
}

export const findOrder = defineCapability({
  id: "find-order",
  description: "Look up who placed an order.",
  input: z.object({ order: z.string() }),
  output: z.object({ customer: z.string(), email: z.string(), postcode: z.string() }),
  run: ({ order }) => orderOf(order),
});

export const priceRefund = defineCapability({
  id: "price-refund",
  description: "Work out what was paid for an order.",
  input: z.object({ order: z.string() }),
  output: z.object({ cents: z.int(), currency: z.string() }),
  run({ order }) {
    const { lines, shippingCents } = orderOf(order);
    return { cents: lines.reduce((sum, line) => sum + line.cents * line.quantity, shippingCents), currency: "EUR" };
  },
});

export const payOut = defineCapability({
  id: "pay-out",
  description: "Pay a customer back.",
  mutation: true,
  input: z.object({ order: z.string(), cents: z.int().positive() }),
  output: z.object({ reference: z.string() }),
  async run(payout, { idempotencyKey }) {
    await payouts.add(idempotencyKey, payout);
    // For the demo: the worst moment at which to lose a worker.
    if (payout.order === process.env.EXAMPLE_CRASH_ON) process.kill(process.pid, "SIGKILL");
    return { reference: idempotencyKey };
  },
  // Both go by the key, which is known even if `run` never returned.
  reconcile: (_, { idempotencyKey }) => payouts.verdictOn(idempotencyKey, { reference: idempotencyKey }),
  compensate: (_, { idempotencyKey }) => payouts.remove(idempotencyKey),
});

export default [
  findOrder,
  priceRefund,
  payOut,

  defineCapability({
    id: "write-letter",
    input: z.object({ order: z.string(), customer: z.string() }),
    output: z.object({ text: z.string() }),
    run: ({ order, customer }) => ({ text: `Dear ${customer}, we have refunded order ${order}.` }),
  }),

  // A mail cannot be taken back, so it may stand, and comes last.
  defineCapability({
    id: "send-mail",
    mutation: true,
    input: z.object({ to: z.email(), text: z.string() }),
    output: z.object({ sent: z.boolean() }),
    async run(mail, { idempotencyKey }) {
      await mails.add(idempotencyKey, mail);
      return { sent: true };
    },
    reconcile: (_, { idempotencyKey }) => mails.verdictOn(idempotencyKey, { sent: true }),
    compensate: false,
  }),
];
