import { isObject, member, type Json, type JsonObject } from "../../util/json.js";
import { SIMPLE_TYPES } from "../syntax/annotation.js";
import { alternatives, ANY, typeOfValue, union, type ObjectType, type Type } from "./type.js";

/** The type that a JSON Schema describes. Its `$ref`s must have been expanded. */
export function typeOfSchema(schema: Json | undefined): Type {
  if (!isObject(schema)) return ANY;
  const type = shapeOf(schema);
  const values = [schema.enum ?? schema.const].flat().filter((value) => typeof value === "string");
  if (values.length === 0) return type;
  return union(alternatives(type).map((one) => (one.kind === "string" ? { kind: "string", values } : one)));
}

function shapeOf(schema: JsonObject): Type {
  const choices = schema.oneOf ?? schema.anyOf;
  if (Array.isArray(choices)) return union(choices.map(typeOfSchema));

  const names = typeof schema.type === "string" ? schema.type.split("|").map((name) => name.trim()) : schema.type;
  if (Array.isArray(names)) return union([...new Set(names)].map((name) => named(name, schema)));

  if (Array.isArray(schema.enum)) return union(schema.enum.map(typeOfValue));
  if (schema.const !== undefined) return typeOfValue(schema.const);
  return isObject(schema.properties) ? objectType(schema) : ANY;
}

function named(name: Json, schema: JsonObject): Type {
  if (name === "array") return { kind: "array", items: schema.prefixItems ? ANY : typeOfSchema(schema.items) };
  if (name === "object") return objectType(schema);
  return (typeof name === "string" ? SIMPLE_TYPES.get(name) : undefined) ?? ANY;
}

function objectType(schema: JsonObject): ObjectType {
  const { properties, additionalProperties: others } = schema;
  const required = new Set(Array.isArray(schema.required) ? schema.required : []);
  const fields = new Map(
    Object.keys(isObject(properties) ? properties : {}).map((name) => [
      name,
      { type: typeOfSchema(member(properties, name)), required: required.has(name) },
    ]),
  );
  const rest = others || schema.patternProperties ? typeOfSchema(others) : null;
  return { kind: "object", fields, rest, closed: rest === null && (fields.size > 0 || others === false) };
}
