// `${env:NAME}` and `${env:NAME:-default}` in the registry. The values go to the agent, and whatever comes back has the
// reference in their place.
import { isObject, type Json, type JsonObject } from "../language/json.js";

const REFERENCE = /\$\{env:(\w+)(?::-([^}]*))?\}/g;
/** Blotting out shorter values would garble replies, and hide nothing that could not be guessed. */
const SHORTEST_SECRET = 4;
const REDACTED = "[redacted]";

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

export function expandAll(settings: Json): Json {
  return mapText(settings, expand);
}

function expand(text: string): string {
  return text.replaceAll(REFERENCE, (_, name: string, fallback?: string) => process.env[name] || (fallback ?? ""));
}

export class Secrets {
  /** From each way of writing a value to what stands in for it. */
  private readonly standIns = new Map<string, string>();
  private readonly pattern: RegExp | null;

  /**
   * @param settings Whatever may refer to the environment.
   * @param token One more secret, which is never put back.
   */
  constructor(
    private readonly settings: unknown,
    token?: string,
  ) {
    if (token) this.standIns.set(token, REDACTED);
    for (const { name } of variablesIn(settings)) {
      const value = process.env[name] ?? "";
      if (value.trim().length < SHORTEST_SECRET) continue;
      const encoded = [
        value.trim(),
        encodeURIComponent(value),
        JSON.stringify(value).slice(1, -1),
        Buffer.from(value).toString("base64").replaceAll("=", ""),
        ...inBase64(value),
      ];
      for (const form of encoded) this.standIns.set(form, REDACTED);
      this.standIns.set(value, `\${env:${name}}`);
    }
    const forms = [...this.standIns.keys()].sort((a, b) => b.length - a.length);
    this.pattern =
      forms.length === 0 ? null : new RegExp(forms.map((form) => form.replaceAll(/\W/g, "\\$&")).join("|"), "g");
  }

  and(token: Json): Secrets {
    return typeof token === "string" ? new Secrets(this.settings, token) : this;
  }

  hideInText(text: string): string {
    return this.pattern ? text.replaceAll(this.pattern, (form) => this.standIns.get(form) ?? "") : text;
  }

  /** For text whose start was cut off, perhaps in the middle of a value. */
  hideInTail(text: string): string {
    const remnants = [...this.standIns.keys()].map((form) => overlap(form, text));
    const remnant = Math.max(0, ...remnants);
    return remnant < SHORTEST_SECRET ? this.hideInText(text) : REDACTED + this.hideInText(text.slice(remnant));
  }

  hide(value: Json): Json {
    return this.pattern ? mapText(value, (text) => this.hideInText(text)) : value;
  }

  /** Gives an agent back its own words in a rollback request. A reference that the caller wrote stays text. */
  restore({ output = null, side_effects = [], ...request }: JsonObject): JsonObject {
    const asked = JSON.stringify({ ...request, error: null });
    const hidden = [...this.standIns].filter(([, standIn]) => standIn !== REDACTED && !asked.includes(standIn));
    const reveal = (text: string): string =>
      hidden.reduce((revealed, [value, standIn]) => revealed.replaceAll(standIn, () => value), text);
    return { ...request, output: mapText(output, reveal), side_effects: mapText(side_effects, reveal) };
  }
}

/** As part of something longer, a value can start at three offsets. These are the characters that depend on it alone. */
function inBase64(value: string): string[] {
  const bytes = Buffer.from(value);
  return [0, 1, 2]
    .map((skip) => bytes.subarray(skip, skip + 3 * Math.floor((bytes.length - skip) / 3)).toString("base64"))
    .filter(({ length }) => length >= 8);
}

/** The length of the longest end of `before` that `after` starts with. */
function overlap(before: string, after: string): number {
  let length = Math.min(before.length, after.length);
  while (!before.endsWith(after.slice(0, length))) length--;
  return length;
}

function mapText(value: Json, change: (text: string) => string): Json {
  if (typeof value === "string") return change(value);
  if (typeof value === "number") return change(String(value)) === String(value) ? value : change(String(value));
  if (Array.isArray(value)) return value.map((item) => mapText(item, change));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapText(item, change)]));
}
