import type { Readable } from "node:stream";
import { messageOf } from "../errors.js";
import type { Json } from "../language/json.js";
import { MAX_VALUE_BYTES, toJson } from "../values.js";

export class UnusableReply extends Error {}

/** Reads a reply to its end. One that is huge or endless is cut off, by destroying the stream. */
export async function readBounded(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    if (!Buffer.isBuffer(chunk)) continue;
    size += chunk.length;
    if (size > MAX_VALUE_BYTES)
      throw new UnusableReply(`its reply is larger than the limit of ${MAX_VALUE_BYTES} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** JSON as it is, and any other text as `{text}`. */
export function parseBody(bytes: Buffer): Json {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new UnusableReply("its reply is not UTF-8");
  }
  if (text.trim() === "") return {};
  try {
    return toJson(JSON.parse(text), "its reply");
  } catch (error) {
    if (error instanceof SyntaxError) return { text };
    throw new UnusableReply(messageOf(error));
  }
}
