import { defineCapability } from "invoq";
import { z } from "zod";

// Stands in for a bank, which keeps each payment under the key that it was sent with.
// Ask the real one instead: this memory is lost with its worker.
export const payments = new Map<string, { reference: string }>();

export default [
  defineCapability({
    id: "price-order",
    input: z.object({ order: z.string() }),
    output: z.object({ cents: z.int() }),
    run: () => ({ cents: 4200 }),
  }),

  defineCapability({
    id: "pay-out",
    mutation: true, // it changes the world, so it is never simply run again
    input: z.object({ order: z.string(), cents: z.int() }),
    output: z.object({ reference: z.string() }),
    run({ order, cents }, ctx) {
      ctx.log.info(`paid ${cents} cents for ${order}`);
      const payment = { reference: ctx.idempotencyKey };
      payments.set(ctx.idempotencyKey, payment);
      return payment;
    },
    // Is asked when nobody knows whether `run` has paid, as when its worker was lost.
    reconcile(_, ctx) {
      const payment = payments.get(ctx.idempotencyKey);
      return payment ? { outcome: "happened", output: payment } : { outcome: "not_happened" };
    },
    // It must be safe to repeat, and safe if `run` never got as far as paying.
    compensate({ input }, ctx) {
      payments.delete(ctx.idempotencyKey);
      ctx.log.info(`took back the payment for ${input.order}`);
    },
  }),
];
