// The forms in which a variable's value can come back: whole or in part, as it is or encoded.
// A form's stand-in is stored, and a rollback finds the form by it, so its name must not change.
import { unescape } from "node:querystring";
import { SHORTEST_SECRET } from "../../run/calls/mask.js";
import { expand, variablesIn } from "./variables.js";

export interface Form {
  text: string;
  standIn: string;
  onlyInFailures?: boolean;
}

interface Part {
  name: string;
  text: string;
  onlyInFailures?: boolean;
}

/** A word, a short name, a version or a date: what URLs and headers have beside their secrets. */
const ORDINARY = /^([A-Z]?[a-z]{1,15}|[a-z._-]{1,11}|v\d+[a-z]*\d?|[\d.-]{1,10})$/;
const SHORTEST_SUSPECT_WORD = 8;
const NAMES_A_SECRET = /auth|code|key|pass|pwd|secret|session|sig|token/i;

/** Where two forms are the same text, the first names it. */
export function formsIn(settings: unknown): Form[] {
  const wholes = variablesIn(settings).flatMap(({ name }) => {
    const text = valueOf(name);
    if (text.trim().length < SHORTEST_SECRET) return [];
    const whole = { name: "", text };
    return formsOf(name, [...spellingsOf(whole), ...inBase64(text), ...partsOfUrl(text).flatMap(spellingsOf)]);
  });
  const parts = textsIn(settings).flatMap(([place, written]) => formsOnceFilledIn(place, written));
  return [...wholes, ...parts].filter(({ text }) => text.trim().length >= SHORTEST_SECRET);
}

function valueOf(variable: string): string {
  return process.env[variable] ?? "";
}

function formsOf(variable: string, parts: Part[]): Form[] {
  return parts.map(({ name, ...part }) => ({ ...part, standIn: `\${env:${variable}${name.replace(".", "#")}}` }));
}

function textsIn(settings: unknown, place = ""): [place: string, text: string][] {
  if (typeof settings === "string") return [[place, settings]];
  if (typeof settings !== "object" || settings === null) return [];
  return Object.entries(settings).flatMap(([key, value]) => textsIn(value, `${place}.${key}`));
}

/** A variable may be only a piece of a URL or a header. What the registry itself spells out there is no secret. */
function formsOnceFilledIn(place: string, written: string): Form[] {
  const variables = variablesIn(written).flatMap(({ name }) => (valueOf(name) ? name : []));
  const [first] = variables;
  if (first === undefined) return [];
  const text = expand(written);
  const wholes = variables.map(valueOf).filter(({ length }) => length >= SHORTEST_SECRET);
  return (place.startsWith(".headers.") ? partsOfHeader(place, text) : partsOfUrl(text))
    .filter((part) => !written.includes(part.text) && !wholes.some((whole) => part.text.includes(whole)))
    .flatMap((part) => {
      const variable = variables.find((name) => valueOf(name).includes(part.text)) ?? first;
      return formsOf(variable, spellingsOf({ ...part, name: place + part.name }));
    });
}

function partsOfUrl(text: string): Part[] {
  const url = text.includes("://") ? URL.parse(text) : null;
  if (!url) return [];
  const { username, password, search } = url;
  const path = url.protocol.startsWith("http") ? url.pathname : "";
  const basic = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString("base64");
  return [
    ...(username || password ? credentials(username, password, basic) : []),
    { name: ".path", text: path, onlyInFailures: true },
    { name: ".query", text: search.slice(1), onlyInFailures: true },
    ...path.split("/").flatMap((segment, index) => suspect(`.path${index}`, segment)),
    ...valuesOf(".query", search.slice(1).split("&")),
  ];
}

function partsOfHeader(name: string, text: string): Part[] {
  const [, scheme, token] = /^\s*(\w+) +(\S+)\s*$/.exec(text) ?? [];
  if (token === undefined || !NAMES_A_SECRET.test(name)) return valuesOf(".item", text.split(/[\s;,]+/));
  if (scheme?.toLowerCase() !== "basic") return [{ name: ".token", text: token }, ...valuesOf(".item", [token])];
  const [user = "", ...password] = Buffer.from(token, "base64").toString().split(":");
  return credentials(user, password.join(":"), token);
}

function credentials(user: string, password: string, basic: string): Part[] {
  return [
    { name: ".basic", text: basic.replaceAll("=", "") },
    { name: ".password", text: password },
    // Many services take their key as the user's name.
    ...(password ? suspect(".user", user) : [{ name: ".user", text: user }]),
  ];
}

/** @param items Each `key=value`, or a value alone. */
function valuesOf(name: string, items: string[]): Part[] {
  return items.flatMap((item, index) => {
    const [, key = "", value = ""] = /^(?:([^=]*)=(?=[^=]))?"?(.*?)"?$/s.exec(item) ?? [];
    return NAMES_A_SECRET.test(key) ? [{ name: `${name}${index}`, text: value }] : suspect(`${name}${index}`, value);
  });
}

function suspect(name: string, text: string): Part[] {
  if (!ORDINARY.test(text)) return [{ name, text }];
  return text.length < SHORTEST_SUSPECT_WORD ? [] : [{ name, text, onlyInFailures: true }];
}

function spellingsOf(part: Part): Part[] {
  const { text } = part;
  const formDecoded = unescape(text.replaceAll("+", " "));
  const json = JSON.stringify(text).slice(1, -1);
  const url = Object.assign(new URL("http://host"), { pathname: `/${text}`, search: `?${text}`, password: text });
  const spellings = {
    trimmed: text.trim(),
    decoded: unescape(text),
    form_decoded: formDecoded,
    encoded: encodeURIComponent(text),
    reencoded: encodeURIComponent(unescape(text)),
    // What is left of "../notes" is a mere word.
    in_path: url.pathname.length > text.length ? url.pathname.slice(1) : text,
    form_reencoded: encodeURIComponent(formDecoded),
    form_encoded: new URLSearchParams({ "": formDecoded }).toString().slice(1),
    in_query: url.search.slice(1),
    in_password: url.password,
    json,
    json_slashes: json.replaceAll("/", "\\/"),
  };
  const others = Object.entries(spellings).filter(([, spelled]) => spelled !== text);
  return [part, ...others.map(([how, spelled]) => ({ ...part, name: `${part.name}.${how}`, text: spelled }))];
}

/** As part of something longer, a value can start at three offsets. Those forms are the characters that depend on it alone. */
function inBase64(value: string): Part[] {
  const bytes = Buffer.from(value);
  const within = [0, 1, 2].map((skip) => ({
    name: `.base64_${skip}`,
    text: bytes.subarray(skip, skip + 3 * Math.floor((bytes.length - skip) / 3)).toString("base64"),
  }));
  const alone = { name: ".base64", text: bytes.toString("base64").replaceAll("=", "") };
  return [alone, ...within.filter(({ text }) => text.length >= 8)];
}
