import { defineCapability } from "invoq";
import { z } from "zod";

export default [
  defineCapability({
    id: "price-order",
    input: z.object({ order: z.string() }),
    output: z.object({ cents: z.int() }),
    run: () => ({ cents: 4200 }),
  }),

  defineCapability({
    id: "pay-out",
    mutation: true, // it changes the world, so it starts at most once
    input: z.object({ order: z.string(), cents: z.int() }),
    output: z.object({ reference: z.string() }),
    run({ order, cents }, ctx) {
      ctx.log.info(`paid ${cents} cents for ${order}`);
      return { reference: ctx.idempotencyKey };
    },
    // It must be safe to repeat, and safe if `run` never got as far as paying.
    compensate({ input }, ctx) {
      ctx.log.info(`took back the payment for ${input.order}`);
    },
  }),
];
