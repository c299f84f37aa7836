/** Who serves a capability in a domain: the exact domain, else its longest dotted prefix, else the domain-less one. */
export function providerFor<T extends { id: string; domain: string | null }>(
  candidates: readonly T[],
  id: string,
  domain: string | null,
): T | undefined {
  let best: T | undefined;
  for (const candidate of candidates) {
    if (candidate.id !== id || !covers(candidate.domain, domain)) continue;
    if (!best || (candidate.domain?.length ?? -1) > (best.domain?.length ?? -1)) best = candidate;
  }
  return best;
}

function covers(served: string | null, wanted: string | null): boolean {
  return served === null || (wanted !== null && `${wanted}.`.startsWith(`${served}.`));
}
