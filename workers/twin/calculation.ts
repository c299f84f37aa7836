import { defineCapability, type Capability } from "invoq";
import type { z } from "zod";

/** A step that only works something out. The standard asks for its `confidence`, and arithmetic has no doubts. */
export function calculation<Input>(
  id: string,
  domain: string,
  input: z.ZodType<Input>,
  calculate: (input: Input) => object | Promise<object>,
): Capability<Input> {
  return defineCapability({
    id,
    domain,
    input,
    run: async (given) => ({ ...(await calculate(given)), confidence: 1 }),
  });
}
