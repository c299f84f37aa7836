/** Adds the fields that a stored value lacks, after those that it has. */
export function withDefaults<Value extends object>(value: Value, defaults: object): Value {
  return { ...value, ...defaults, ...value };
}
