/** Who serves a capability in a domain: the exact domain, else its longest dotted prefix, else the domain-less one. */
export function providerFor<T extends { id: string; domain: string | null }>(
  candidates: readonly T[],
  id: string,
  domain: string | null,
): T | undefined {
  const specificity = (provider: T): number => provider.domain?.length ?? -1;
  return candidates
    .filter((candidate) => candidate.id === id && covers(candidate.domain, domain))
    .sort((left, right) => specificity(right) - specificity(left))[0];
}

function covers(served: string | null, wanted: string | null): boolean {
  return served === null || (wanted !== null && `${wanted}.`.startsWith(`${served}.`));
}
