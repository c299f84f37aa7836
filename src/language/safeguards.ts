/** The words in which people ask for each of a step's safety flags. */
const SPOKEN_OF: [RegExp, string][] = [
  [/approv|confirm|consent|sign[-_]?off|human|hitl|gated|(?:needs?|requires?|manual)[-_]?review/i, "requires_approval"],
  [/checkpoint/i, "requires_checkpoint"],
  [/mutat|side[-_]?effect|destructive/i, "mutation"],
];

/** The safety flag that a key speaks of, such as `requires_approval` for `needs_approval`. */
export function flagMeantBy(key: string): string | undefined {
  return SPOKEN_OF.find(([words]) => words.test(key))?.[1];
}
