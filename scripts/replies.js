// The schemas of the API's replies, made from their types.
import { createGenerator } from "ts-json-schema-generator";

const REFERENCE = "#/definitions/";
const TIME = /^(at|until|.+_at)$/;

/** Reads the declarations in `dist`, which is quicker than checking the source again. */
export function replySchemas() {
  const { properties, definitions } = createGenerator({
    path: "dist/server/replies.d.ts",
    topRef: false,
    encodeRefs: false,
    skipTypeCheck: true,
    // Replies may gain members.
    additionalProperties: true,
  }).createSchema("Replies");

  // A type that is a whole reply goes by the reply's name.
  const typeOf = ({ $ref }) => $ref?.slice(REFERENCE.length);
  const names = new Map(Object.entries(properties).map(([name, schema]) => [typeOf(schema), name]));
  const nameOf = (type) => names.get(type) ?? type;
  const schemas = {
    ...properties,
    ...Object.fromEntries(Object.entries(definitions).map(([type, schema]) => [nameOf(type), schema])),
    Json: { description: "Any JSON value." },
  };
  // `invoq types` narrows this type, and a workflow may return any value.
  schemas.Run.properties.result = { description: "Each step's output, or what the workflow declares or returns." };

  return JSON.stringify(schemas, (key, value) => {
    if (value?.$ref) return { ...value, $ref: `#/components/schemas/${nameOf(typeOf(value))}` };
    return value?.type ? refined(key, value) : value;
  });
}

/** What TypeScript cannot say: the numbers of a reply are whole, and its times are in ISO 8601. */
function refined(member, schema) {
  const types = [schema.type].flat();
  if (types.includes("string")) return TIME.test(member) ? { ...schema, format: "date-time" } : schema;
  if (!types.includes("number")) return schema;
  return { ...schema, type: types.includes("null") ? ["integer", "null"] : "integer" };
}
