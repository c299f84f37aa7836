export function upTo(count: number): number[] {
  const numbers = [];
  for (let number = 0; number < count; number++) numbers.push(number);
  return numbers;
}

export function chunks<Item>(items: readonly Item[], size: number): Item[][] {
  const all = [];
  for (let from = 0; from < items.length; from += size) all.push(items.slice(from, from + size));
  return all;
}

export function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  }
  return groups;
}

/** Of names that are each followed by their value, as Redis lists a hash. */
export function byName(pairs: (string | null)[]): Map<string, string | undefined> {
  const values = new Map<string, string | undefined>();
  for (let at = 0; at < pairs.length; at += 2) values.set(pairs[at] ?? "", pairs[at + 1] ?? undefined);
  return values;
}
