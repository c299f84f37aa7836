import { z } from "zod";

export interface Page<Item> {
  items: Item[];
  /** The `after` of the next page. Null once there is none. */
  next: string | null;
}

export const paging = {
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  after: z.string().optional().describe("The `next` of the page before."),
};

export const flag = z.stringbool().optional().meta({ type: "boolean" });

export function pageOf<Item>(items: Item[], limit: number, idOf: (item: Item) => string): Page<Item> {
  const last = items[limit - 1];
  return { items, next: last === undefined ? null : idOf(last) };
}
