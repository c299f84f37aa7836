// `${env:NAME}` and `${env:NAME:-default}` in the registry.

const REFERENCE = /\$\{env:(\w+)(?::-([^}]*))?\}/g;

export function variablesIn(settings: unknown): { name: string; optional: boolean }[] {
  const references = JSON.stringify(settings).matchAll(REFERENCE);
  return Array.from(references, ([text, name = ""]) => ({ name, optional: text.includes(":-") }));
}

export function hasReference(text: string): boolean {
  return text.search(REFERENCE) >= 0;
}

/** Whether it has something like `${ENV:NAME}` or `${env.NAME}`, which would reach the agent as it is. */
export function hasMistypedReference(text: string): boolean {
  return /\$\{\s*env\b/i.test(text.replaceAll(REFERENCE, ""));
}

export function expand(text: string): string {
  return text.replaceAll(REFERENCE, (_, name: string, fallback?: string) => process.env[name] || (fallback ?? ""));
}
