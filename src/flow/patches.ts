// `flow.patched`: true wherever a function is new to a point, and on a replay whatever it was the first time.
import type { History, Patches } from "../engine/history.js";

type Ranges = Patches[string];

export class PatchLog {
  /** By id: how often the function has asked, and when the answer was true. */
  private readonly asked = new Map<string, { count: number; ranges: Ranges }>();
  private recorded = new Map<string, Ranges>();
  private history: Pick<History, "seen" | "earlier"> = { seen: -1 };

  /** A copy. Undefined if no answer has been true. */
  get used(): Patches | undefined {
    const used = [...this.asked].filter(([, { ranges }]) => ranges.length > 0);
    return used.length > 0 ? Object.fromEntries(used.map(([id, { ranges }]) => [id, [...ranges]])) : undefined;
  }

  /** Before the function is moved. */
  follow({ seen, earlier }: History, recorded: Patches = {}): void {
    this.history = { seen, earlier };
    this.recorded = new Map(Object.entries(recorded));
  }

  /** @param seen How many outcomes the function has been told. */
  answer(id: string, seen: number): boolean {
    const asked = this.asked.get(id) ?? { count: 0, ranges: [] };
    this.asked.set(id, asked);
    const number = asked.count++;
    if (!this.holds(id, number, seen)) return false;
    const [from = number] = asked.ranges.at(-1)?.[1] === number ? (asked.ranges.pop() ?? []) : [];
    asked.ranges.push([from, number + 1]);
    return true;
  }

  private holds(id: string, number: number, seen: number): boolean {
    const isIn = (ranges: Ranges = []): boolean => ranges.some(([from, to]) => from <= number && number < to);
    const { earlier } = this.history;
    if (seen <= this.history.seen) return isIn(this.recorded.get(id));
    if (!earlier || earlier.left + earlier.standing.length === 0) return true;
    // A retry has to take the way that led to what stands, or it might do that again in another way.
    const before = new Map(Object.entries(earlier.patches ?? {})).get(id);
    return isIn(before) || number >= (before?.at(-1)?.[1] ?? Infinity);
  }
}
