/** UTF-8, or the UTF-16 that Windows marks as such. Throws on bytes that are neither. */
export function decodeText(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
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
