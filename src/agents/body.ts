// Reads what an agent sends back, which may be anything.
import type { Readable } from "node:stream";
import { messageOf } from "../errors.js";
import type { Json } from "../language/json.js";
import { parseExactly } from "../language/text.js";
import { maxValueBytes, toJson } from "../values.js";
import type { Reply } from "./protocol.js";

export class UnusableReply extends Error {}

/** A stream that is huge or endless is cut off, by destroying it. */
export async function* bounded(stream: Readable, maxBytes = maxValueBytes()): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of stream) {
    if (!Buffer.isBuffer(chunk)) continue;
    size += chunk.length;
    if (size > maxBytes) throw new UnusableReply(`its reply is larger than the limit of ${maxBytes} bytes`);
    yield chunk;
  }
}

/** A function that decodes one chunk after another, and takes nothing but UTF-8. */
export function strictDecoder(): (bytes: Buffer, options?: { stream: boolean }) => string {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  return (bytes, options) => {
    try {
      return decoder.decode(bytes, options);
    } catch {
      throw new UnusableReply("its reply is not UTF-8");
    }
  };
}

export function parseBody(bytes: Buffer): Json {
  return parseText(strictDecoder()(bytes));
}

/** JSON as it is, and any other text as `{text}`. */
export function parseText(text: string): Json {
  if (text.trim() === "") return {};
  let value: unknown = { text };
  try {
    value = parseExactly(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw new UnusableReply(`in its reply, ${messageOf(error)}`);
  }
  return bodyOf(value);
}

export function bodyOf(value: unknown): Json {
  try {
    return toJson(value, "its reply");
  } catch (error) {
    throw new UnusableReply(messageOf(error));
  }
}

/** @param failure How the agent signalled that it failed, or null if it signalled success. */
export async function replyOf(failure: string | null, read: () => Json | Promise<Json>): Promise<Reply> {
  try {
    const body = await read();
    return failure === null ? { kind: "ok", body } : { kind: "error", message: failure, body };
  } catch (error) {
    if (!(error instanceof UnusableReply)) throw error;
    const { message } = error;
    return failure === null ? { kind: "unusable", message } : { kind: "error", message: `${failure}, and ${message}` };
  }
}
