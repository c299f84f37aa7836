// The values of an entry's variables go to the agent. Whatever comes back has stand-ins in their place, and only the
// agent's own rollback is given the values again.
import { fingerprintsOf, type Fingerprints } from "../../run/calls/fingerprints.js";
import { LITERAL, mapText, Mask, SHORTEST_SECRET, startOf, type Mark } from "../../run/calls/mask.js";
import { member, type JsonObject } from "../../util/json.js";
import { formsIn, type Form } from "./forms.js";

const REDACTED = "[redacted]";

export class Secrets {
  /** @param settings Whatever may refer to the environment. */
  static in(settings: unknown): Secrets {
    return new Secrets(formsIn(settings));
  }

  private constructor(private readonly forms: Form[]) {}

  /** For one call. Its `callback_token` is one more secret, which is never put back. */
  of(request: JsonObject): Secrets {
    const asked = askedIn(request);
    const forms = this.forms.map((form) => (asked.includes(form.standIn) ? underOtherName(form) : form));
    const token = member(request, "callback_token");
    return new Secrets(typeof token === "string" ? [...forms, { text: token, standIn: REDACTED }] : forms);
  }

  mask(of: "result" | "failure"): Mask {
    const matchers = this.marks.map((mark) => ({ ...mark, matches: (candidate: string) => candidate === mark.text }));
    return new Mask(matchers, of);
  }

  fingerprints(): Fingerprints {
    return fingerprintsOf(this.marks);
  }

  /** For text whose start was cut off, perhaps in the middle of a value. */
  hideInTail(text: string): string {
    const remnant = Math.max(0, ...this.forms.map((form) => overlap(form.text, text)));
    const mask = this.mask("failure");
    return remnant < SHORTEST_SECRET ? mask.hideInText(text) : REDACTED + mask.hideInText(text.slice(remnant));
  }

  /** Gives an agent back its own words in a rollback request. A reference that the caller wrote stays text. */
  restore({ output = null, side_effects = [], ...request }: JsonObject): JsonObject {
    const asked = askedIn(request);
    const hidden = [...this.forms.filter(({ standIn }) => !asked.includes(standIn)), ...this.forms.map(underOtherName)];
    const values = new Map(hidden.map(({ standIn, text }) => [standIn, text])).set(LITERAL, "${env:");
    const pattern = new RegExp(Array.from(values.keys(), (key) => key.replaceAll(/\W/g, "\\$&")).join("|"), "g");
    const reveal = (text: string): string => text.replaceAll(pattern, (standIn) => values.get(standIn) ?? standIn);
    return { ...request, output: mapText(output, reveal), side_effects: mapText(side_effects, reveal) };
  }

  /** Each text once. One that is hidden everywhere outranks the same that is hidden only in failures. */
  private get marks(): (Form & Mark)[] {
    const ranked = this.forms.toSorted((a, b) => Number(a.onlyInFailures ?? false) - Number(b.onlyInFailures ?? false));
    return ranked
      .filter((form) => ranked.find(({ text }) => text === form.text) === form)
      .map((form) => ({ ...form, length: form.text.length, start: startOf(form.text) }));
  }
}

function askedIn(request: JsonObject): string {
  return JSON.stringify({ ...request, error: null });
}

/** A stand-in that the request has as text is never expanded, so the value needs another. */
function underOtherName(form: Form): Form {
  return { ...form, standIn: form.standIn.replace(/\}$/, "#value}") };
}

/** The length of the longest end of `before` that `after` starts with. */
function overlap(before: string, after: string): number {
  let length = Math.min(before.length, after.length);
  while (!before.endsWith(after.slice(0, length))) length--;
  return length;
}
