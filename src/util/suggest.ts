import { distance } from "fastest-levenshtein";

/** Without a bound, a huge catalog with a slip in every step would take quadratic time. */
const MAX_CANDIDATES = 500;

/** The candidate that `word` most likely misspells, if any is near enough. Case, `-` and `_` do not count. */
export function closest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = bare(word);
  let best: string | undefined;
  let fewestEdits = Math.max(1, Math.floor(typed.length / 3)) + 1;
  let tried = 0;
  for (const candidate of candidates) {
    if (++tried > MAX_CANDIDATES) break;
    const edits = editsBetween(typed, bare(candidate));
    if (edits < fewestEdits) [best, fewestEdits] = [candidate, edits];
  }
  return best;
}

/** A fix that names the nearest candidate, or else `otherwise`. */
export function didYouMean(word: string, candidates: Iterable<string>, otherwise: string): string {
  const nearest = closest(word, candidates);
  return nearest === undefined ? otherwise : `Did you mean "${nearest}"?`;
}

/** The same for the end of an error message, which otherwise lists what is known after `lead`. */
export function hint(word: string, known: string[], lead: string): string {
  const nearest = closest(word, known);
  if (nearest) return `did you mean '${nearest}'?`;
  return `${lead} ${known.slice(0, 12).join(", ") || "none"}${known.length > 12 ? ", …" : ""}`;
}

/** Stricter than `closest`, for names among which a near neighbour may well be meant as written. */
export function misspells(word: string, name: string): boolean {
  const [typed, meant] = [bare(word), bare(name)];
  const longerEnding = typed.startsWith(meant) && typed.length <= meant.length + 3;
  return longerEnding || editsBetween(typed, meant) <= (name.length > 10 ? 2 : 1);
}

/** Two swapped letters are one slip of the hand, though Levenshtein counts two. */
function editsBetween(left: string, right: string): number {
  const edits = distance(left, right);
  return edits === 2 && sorted(left) === sorted(right) ? 1 : edits;
}

function sorted(word: string): string {
  return word.split("").sort().join("");
}

function bare(word: string): string {
  return word.toLowerCase().replaceAll(/[-_]/g, "");
}
