// What the two ways to an MCP server have in common. The SDK speaks the protocol; a link bounds what it is given, and
// notices when no answer can come any more.
import type { Readable } from "node:stream";
import type { Transport } from "@modelcontextprotocol/client";
import { MAX_VALUE_BYTES } from "../values.js";
import { bounded, strictDecoder } from "./body.js";

/** A result often comes twice, as text and as structure, and among notifications. */
const MAX_STREAM_BYTES = 4 * MAX_VALUE_BYTES;

export interface Link {
  readonly transport: Transport;
  /** Aborted, with the cause, when the call is stopped or the link breaks. */
  readonly signal: AbortSignal;
  readonly stderr?: string;
  close: () => Promise<void>;
}

export async function* vetted(stream: Readable): AsyncGenerator<Buffer> {
  const decode = strictDecoder();
  for await (const chunk of bounded(stream, MAX_STREAM_BYTES)) {
    decode(chunk, { stream: true });
    yield chunk;
  }
}
