// The body of an HTTP response, as its headers declare it.
import type { IncomingMessage } from "node:http";
import { MIMEType } from "node:util";
import { UnusableReply, type Format } from "./body.js";
import decompressResponse from "decompress-response";

export interface HttpBody {
  /** Decompressed as they are read, so that a limit on them also stops a small reply that grows huge. */
  bytes: AsyncIterable<Buffer>;
  format: Format;
  charset: string | undefined;
}

export function httpBodyOf(response: IncomingMessage): HttpBody {
  const type = typeOf(response);
  return {
    bytes: bytesOf(decompressResponse(response), response),
    format: type ? (/(^|\+)json$/.test(type.subtype) ? "json" : "text") : "undeclared",
    charset: type?.params.get("charset") ?? undefined,
  };
}

function typeOf({ headers }: IncomingMessage): MIMEType | null {
  try {
    return new MIMEType(headers["content-type"] ?? "");
  } catch {
    return null;
  }
}

async function* bytesOf(decompressed: AsyncIterable<Buffer>, response: IncomingMessage): AsyncGenerator<Buffer> {
  try {
    yield* decompressed;
  } catch (error) {
    // Only zlib's errors have a number. A connection that breaks is no answer at all.
    if (decompressed === response || !(error instanceof Error && "errno" in error)) throw error;
    throw new UnusableReply(`its reply is not the ${response.headers["content-encoding"] ?? ""} that it declares`);
  } finally {
    response.destroy();
  }
}
