// MCP over stdio. The SDK's own transport would leave the server's children running, and the server too if the worker died.
import { ReadBuffer, serializeMessage, type JSONRPCMessage, type Transport } from "@modelcontextprotocol/client";
import { within } from "../../util/timing.js";
import { vetted, type Link } from "./mcp-link.js";
import { Subprocess, type Surroundings } from "./subprocess.js";

/** How long a server has to exit by itself once its stdin is closed. */
const FAREWELL_MS = 1000;

export class StdioLink implements Link, Transport {
  readonly transport = this;
  readonly signal: AbortSignal;
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  /** The server exited before its first message. */
  quitUnanswered = false;
  private readonly broken = new AbortController();
  private program: Promise<Subprocess> | undefined;
  private running: Subprocess | undefined;

  constructor(
    private readonly argv: string[],
    private readonly surroundings: Surroundings,
    stop: AbortSignal,
  ) {
    this.signal = AbortSignal.any([stop, this.broken.signal]);
  }

  // The SDK knows a stdio transport by these two.
  get pid(): number | undefined {
    return this.running?.pid;
  }

  get stderr(): string {
    return this.running?.stderr ?? "";
  }

  async start(): Promise<void> {
    this.running = await (this.program = Subprocess.start(this.argv, this.surroundings, this.signal));
    void this.listen(this.running)
      .catch((error: unknown) => this.broken.abort(error))
      .finally(() => this.onclose?.());
  }

  send(message: JSONRPCMessage): Promise<void> {
    this.running?.stdin.write(serializeMessage(message));
    return Promise.resolve();
  }

  async close(): Promise<void> {
    const program = await this.program?.catch(() => undefined);
    if (!program) return;
    program.stdin.end();
    await within(FAREWELL_MS, program.ended);
    await Promise.all([program.stop(), program.ended]);
  }

  private async listen(program: Subprocess): Promise<never> {
    const lines = new ReadBuffer({ maxBufferSize: Infinity });
    let answered = false;
    for await (const chunk of vetted(program.stdout)) {
      lines.append(chunk);
      for (let message; (message = nextMessage(lines)); answered = true) this.onmessage?.(message);
    }
    const { description, stopped } = await program.ended;
    this.quitUnanswered = !answered && !stopped;
    throw new Error(description);
  }
}

/** Skips what is no message: many servers log to stdout. */
function nextMessage(lines: ReadBuffer): JSONRPCMessage | null {
  for (;;) {
    try {
      return lines.readMessage();
    } catch {
      continue;
    }
  }
}
