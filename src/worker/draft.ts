// The reply that a model is writing, on its way to whoever watches.
import { dropDraft, publishText, type Piece } from "../operations/runs/channels.js";
import type { WorkerContext } from "./context.js";

/** Tokens come faster than anyone reads, so they are published together. */
const PUBLISH_EVERY_MS = 50;

export class Draft {
  private readonly offsets = { text: 0, reasoning: 0 };
  private readonly unsent: Piece[] = [];
  private timer: NodeJS.Timeout | undefined;

  /** @param isKept A chat that reconnects needs the turn from its start. */
  constructor(
    private readonly worker: Pick<WorkerContext, "store" | "warn">,
    private readonly runId: string,
    private readonly of: Pick<Piece, "step" | "execution" | "turn">,
    private readonly isKept: boolean,
  ) {}

  write(text: string, isReasoning = false): void {
    if (text === "" || (isReasoning && !this.isKept)) return;
    const [kind, last] = [isReasoning ? "reasoning" : "text", this.unsent.at(-1)] as const;
    if (last && (last.isReasoning ?? false) === isReasoning) last.text += text;
    else this.unsent.push({ ...this.of, offset: this.offsets[kind], text, isReasoning: isReasoning || undefined });
    this.offsets[kind] += text.length;
    this.timer ??= setTimeout(() => void this.send(), PUBLISH_EVERY_MS);
  }

  /** The record will have the turn, if it is to be had at all. */
  async end(): Promise<void> {
    await this.send();
    if (this.isKept) await dropDraft(this.worker.store, this.runId).catch(this.worker.warn);
  }

  private async send(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    const written = this.unsent.splice(0);
    if (written.length > 0)
      await publishText(this.worker.store, this.runId, written, this.isKept).catch(this.worker.warn);
  }
}
