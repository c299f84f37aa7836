// `${env:NAME}` and `${env:NAME:-default}` in the registry. The values go to the agent, and are blotted out of whatever comes back.
import { isObject, type Json } from "../language/json.js";

const REFERENCE = /\$\{env:(\w+)(?::-([^}]*))?\}/g;
/** Blotting out shorter values would garble replies, and hide nothing that could not be guessed. */
const SHORTEST_SECRET = 4;

export function variablesIn(settings: unknown): { name: string; optional: boolean }[] {
  const references = JSON.stringify(settings).matchAll(REFERENCE);
  return Array.from(references, ([text, name = ""]) => ({ name, optional: text.includes(":-") }));
}

export function expand(text: string): string {
  return text.replaceAll(REFERENCE, (_, name: string, fallback?: string) => process.env[name] || (fallback ?? ""));
}

export class Secrets {
  private readonly forms: string[];

  /** @param settings Whatever may refer to the environment. */
  constructor(settings: unknown) {
    const values = variablesIn(settings)
      .map(({ name }) => process.env[name] ?? "")
      .filter(({ length }) => length >= SHORTEST_SECRET);
    const forms = values.flatMap((value) => [
      value,
      encodeURIComponent(value),
      JSON.stringify(value).slice(1, -1),
      Buffer.from(value).toString("base64").replaceAll("=", ""),
    ]);
    this.forms = [...new Set(forms)].sort((a, b) => b.length - a.length);
  }

  hideInText(text: string): string {
    return this.forms.reduce((hidden, form) => hidden.replaceAll(form, "[redacted]"), text);
  }

  hide(value: Json): Json {
    if (this.forms.length === 0) return value;
    if (typeof value === "string") return this.hideInText(value);
    if (typeof value === "number") return this.forms.includes(String(value)) ? "[redacted]" : value;
    if (Array.isArray(value)) return value.map((item) => this.hide(item));
    if (!isObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.hideInText(key), this.hide(item)]));
  }
}
