// A message as its function gets it.
import type { z } from "zod";
import { member, own, type Json } from "../util/json.js";
import { describeIssues } from "../util/options.js";
import { parseStored } from "../util/parse-stored.js";
import { defect } from "./defects.js";

/**
 * @param types Those that the function asks for. Its code may have changed since the record's call was made.
 * @param output That of the call, which is empty after a timeout.
 */
export async function messageIn(
  schemas: Record<string, z.ZodType> | undefined,
  types: string[],
  output: Json | undefined,
): Promise<{ message: object | null } | { type: string; flaw: string }> {
  const [type, data, sender] = ["type", "data", "sender"].map((name) => member(output, name));
  if (typeof type !== "string") return { message: null };
  if (!types.includes(type))
    throw defect(`flow.receive has had a '${type}' message, and no longer asks for that type`, "invalid_workflow");
  const schema = schemas && own(schemas, type);
  const parsed = schema && (await parseStored(schema, data));
  if (parsed?.error) return { type, flaw: describeIssues(parsed.error, "data") };
  return { message: { type, data: parsed ? parsed.data : data, sender } };
}
