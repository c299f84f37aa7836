// What the two ways to an MCP server have in common. The SDK speaks the protocol; a link bounds what it is given, and
// notices when no answer can come any more.
import type { Transport } from "@modelcontextprotocol/client";
import { maxValueBytes } from "../../util/values.js";
import { bounded, strictDecoder } from "./body.js";

/** A result often comes twice, as text and as structure, and among notifications. */
const VALUES_PER_STREAM = 4;

export interface Link {
  readonly transport: Transport;
  /** Aborted, with the cause, when the call is stopped or the link breaks. */
  readonly signal: AbortSignal;
  readonly stderr?: string;
  close: () => Promise<void>;
}

/** The stream in UTF-8, which is all that the SDK reads. */
export async function* vetted(stream: AsyncIterable<Buffer>, charset?: string): AsyncGenerator<Buffer> {
  const decode = strictDecoder(charset);
  for await (const chunk of bounded(stream, VALUES_PER_STREAM * maxValueBytes())) yield Buffer.from(decode(chunk));
}
