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

export const dryRun = z.boolean().optional().describe("Change nothing, and say what matches.");

type Paging = z.output<z.ZodObject<typeof paging>>;

/** Full unless it is the last. It asks for one more than it shows, to know whether it is. */
export async function pageOf<Item>(
  { limit, after }: Paging,
  list: (paging: Paging) => Promise<Item[]>,
  idOf: (item: Item) => string,
  isVisible: (item: Item) => boolean = () => true,
): Promise<Page<Item>> {
  const items = [];
  for (let page = { limit: limit + 1, after }; ;) {
    const found = await list(page);
    items.push(...found.filter(isVisible));
    const last = found[page.limit - 1];
    if (items.length > limit || last === undefined) break;
    page = { limit: Math.max(page.limit, 500), after: idOf(last) };
  }
  const last = items.length > limit ? items[limit - 1] : undefined;
  return { items: items.slice(0, limit), next: last === undefined ? null : idOf(last) };
}
