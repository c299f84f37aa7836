// A later result passes no worker. So the worker stores salted digests of the secrets with the call, and by those
// whoever takes the result can hide what it does not know.
import { hash, randomBytes } from "node:crypto";
import { Mask, type Mark, type Matcher } from "./mask.js";

export interface Fingerprints {
  salt: string;
  marks: (Mark & { digest: string })[];
}

export function fingerprintsOf(forms: (Mark & { text: string })[]): Fingerprints {
  const salt = randomBytes(16).toString("base64url");
  return { salt, marks: forms.map(({ text, ...mark }) => ({ ...mark, digest: digestOf(salt, text) })) };
}

export function maskBy(fingerprints: Fingerprints | undefined, of: "result" | "failure"): Mask {
  return new Mask(fingerprints ? matchersOf(fingerprints) : [], of);
}

function matchersOf({ salt, marks }: Fingerprints): Matcher[] {
  return marks.map(({ digest, ...mark }) => {
    // A long run of one character offers the same candidate at every place.
    let latest = { candidate: "", matches: false };
    const matches = (candidate: string): boolean => {
      if (candidate !== latest.candidate) latest = { candidate, matches: digestOf(salt, candidate) === digest };
      return latest.matches;
    };
    return { ...mark, matches };
  });
}

function digestOf(salt: string, text: string): string {
  return hash("sha256", salt + text, "base64url").slice(0, 16);
}
