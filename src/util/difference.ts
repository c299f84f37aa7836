import { equal, isObject, member, type Json } from "./json.js";

export interface Difference {
  path: string;
  was: Json;
  now: Json;
}

/** The innermost places at which two values differ. */
export function differences(was: Json, now: Json, path = ""): Difference[] {
  if (isObject(was) && isObject(now)) {
    const keys = [...new Set([...Object.keys(was), ...Object.keys(now)])];
    return keys.flatMap((key) => differences(member(was, key), member(now, key), path ? `${path}.${key}` : key));
  }
  if (Array.isArray(was) && Array.isArray(now) && was.length === now.length) {
    return was.flatMap((item, index) => differences(item, now[index] ?? null, `${path}[${index}]`));
  }
  return equal(was, now) ? [] : [{ path, was, now }];
}
