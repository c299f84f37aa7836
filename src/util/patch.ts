// What differs between two JSON values, as JSON.

/** A list has the names of the members that differ, each followed by its own patch. The others are new values. */
export type Patch = Patch[] | { to: unknown } | string | number | boolean | null;

type Container = Record<string, unknown>;

function isContainer(value: unknown): value is Container {
  return typeof value === "object" && value !== null;
}

/** Undefined if they are written alike. @param before As JSON gives it, so that no member is undefined. */
export function patchOf(before: unknown, after: unknown): Patch | undefined {
  if (before === after) return undefined;
  if (typeof after === "string" || typeof after === "number" || typeof after === "boolean") return after;
  if (Array.isArray(after)) return Array.isArray(before) ? patchOfItems(before, after) : { to: after };
  if (!isContainer(after)) return before === null ? undefined : null;
  return isContainer(before) && !Array.isArray(before) ? patchOfMembers(before, after) : { to: after };
}

function patchOfItems(before: unknown[], after: unknown[]): Patch | undefined {
  if (before.length !== after.length) return { to: after };
  let patch: Patch[] | undefined;
  for (let index = 0; index < after.length; index++) {
    const inner = patchOf(before[index], after[index]);
    if (inner !== undefined) (patch ??= []).push(index, inner);
  }
  return patch;
}

/** No patch adds a member, so a name such as `__proto__` stays plain data. */
function patchOfMembers(before: Container, after: Container): Patch | undefined {
  const names = Object.keys(before);
  let patch: Patch[] | undefined;
  let count = 0;
  for (const name in after) {
    const value = after[name];
    if (value === undefined) continue;
    if (names[count++] !== name) return { to: after };
    const inner = patchOf(before[name], value);
    if (inner !== undefined) (patch ??= []).push(name, inner);
  }
  return count === names.length ? patch : { to: after };
}

/** Changes the target in place. */
export function applyPatch(target: unknown, patch: Patch[]): void {
  for (let at = 0; at < patch.length; at += 2) {
    const [name, inner] = [patch[at], patch[at + 1]];
    if (!isContainer(target) || (typeof name !== "string" && typeof name !== "number"))
      throw new Error("the patch is for another value");
    if (Array.isArray(inner)) applyPatch(target[name], inner);
    else target[name] = isContainer(inner) ? inner.to : inner;
  }
}
