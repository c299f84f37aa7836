import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** UTF-8, unless a byte-order mark says otherwise. Throws on bytes that are not such text. */
export function decodeText(bytes: Buffer): string {
  return new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
}

/** Like `JSON.parse`, but a whole number that would be rounded, such as a long account number, is refused. */
export function parseExactly(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (!/\d{16}/.test(text)) return value;
  for (const [token] of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|\d[\d.eE+-]*/g)) {
    if (/^\d{16,}$/.test(token) && (token.length > 16 || BigInt(token) > 2n ** 53n)) {
      throw new RangeError(`the number ${token.slice(0, 40)} would be rounded, and has to be written as a string`);
    }
  }
  return value;
}
