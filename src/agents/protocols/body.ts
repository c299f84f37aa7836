// Reads what an agent sends back, which may be anything.
import { TextDecoder } from "node:util";
import { messageOf } from "../../errors.js";
import type { Json } from "../../util/json.js";
import { parseExactly } from "../../util/text.js";
import { maxValueBytes, toJson, TooLarge } from "../../util/values.js";
import type { Content, Reply } from "../protocol.js";

/** What a reply says that it is. */
export type Format = "json" | "text" | "undeclared";

export class UnusableReply extends Error {
  /** @param text As much as could be made of it. */
  constructor(
    message: string,
    readonly text?: string,
    readonly isTooLarge = false,
  ) {
    super(message);
  }
}

/** A stream that is huge or endless is cut off, by destroying it. */
export async function* bounded(stream: AsyncIterable<Buffer>, maxBytes = maxValueBytes()): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > maxBytes)
      throw new UnusableReply(`its reply is larger than the limit of ${maxBytes} bytes`, undefined, true);
    yield chunk;
  }
}

/** A function that decodes one chunk after another, and takes nothing but this charset. No chunk marks the end. */
export function strictDecoder(charset = "UTF-8"): (chunk?: Buffer) => string {
  const decoder = decoderFor(charset);
  return (chunk) => {
    try {
      // Unless it streams, Node 20 reads windows-1252 as Latin-1, and loses the euro sign.
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      throw new UnusableReply(`its reply is not ${charset}`, chunk && new TextDecoder(charset).decode(chunk));
    }
  };
}

function decoderFor(charset: string): TextDecoder {
  try {
    return new TextDecoder(charset, { fatal: true });
  } catch {
    throw new UnusableReply(`its reply declares the charset "${charset}", which is unknown`);
  }
}

export function parseBody(bytes: Buffer, format?: Format, charset?: string): Content {
  // Plain "utf-16" leaves the byte order to the mark.
  const decode = strictDecoder(/^utf-16$/i.test(charset ?? "") && bytes[0] === 0xfe ? "utf-16be" : charset);
  return parseText(decode(bytes) + decode(), format);
}

/** JSON as it is, and any other text as `{text}`. */
export function parseText(text: string, format: Format = "undeclared"): Content {
  if (text.trim() === "") return { body: {} };
  // Many frameworks label whatever they are given as text, so an object or a list is still read as one.
  const mayBeJson = format !== "text" || /^\s*[{[]/.test(text);
  try {
    if (mayBeJson) return { body: bodyOf(parseExactly(text), text) };
  } catch (error) {
    if (error instanceof UnusableReply) throw error;
    if (!(error instanceof SyntaxError)) throw new UnusableReply(`in its reply, ${messageOf(error)}`, text);
    // The parser's own message quotes a few characters, which could be a part of a secret.
    if (format === "json") throw new UnusableReply("its reply is not the JSON that it declares", text);
  }
  return { body: bodyOf({ text }), text };
}

/** @param text What the value was parsed from. */
export function bodyOf(value: unknown, text?: string): Json {
  try {
    return toJson(value, "its reply");
  } catch (error) {
    throw new UnusableReply(messageOf(error), text, error instanceof TooLarge);
  }
}

/** @param failure How the agent signalled that it failed, or null if it signalled success. */
export async function replyOf(failure: string | null, read: () => Content | Promise<Content>): Promise<Reply> {
  try {
    const content = await read();
    return failure === null ? { kind: "ok", ...content } : { kind: "error", message: failure, ...content };
  } catch (error) {
    if (!(error instanceof UnusableReply)) throw error;
    const { message, isTooLarge } = error;
    const text = Buffer.byteLength(error.text ?? "") <= maxValueBytes() ? error.text?.toWellFormed() : undefined;
    if (failure === null) return { kind: "unusable", message, text, isTooLarge };
    return { kind: "error", message: `${failure}, and ${message}`, text };
  }
}
