// A run of a thread as it goes on, with the turn that its model is writing.
import { followPieces, followProgress, readDraft, type Piece } from "../operations/runs/channels.js";
import type { ThreadReader } from "../operations/runs/threads.js";
import type { Exchange } from "../run/threads/exchange.js";
import type { RunStore } from "../store/run-store.js";

/** Proxies close a connection that is silent for long. */
const LONGEST_SILENCE_MS = 15_000;

export interface Written {
  execution: string;
  turn: number;
  text: string;
  reasoning: string;
}

export interface Reply {
  exchange: Exchange;
  draft?: Written | undefined;
}

/** Null if something before the piece has been missed. */
function extended(draft: Written | undefined, { execution, turn, offset, text, isReasoning }: Piece): Written | null {
  const before = draft?.execution === execution ? draft : { execution, turn, text: "", reasoning: "" };
  const kind = isReasoning ? "reasoning" : "text";
  const had = before[kind];
  return offset > had.length ? null : { ...before, [kind]: had + text.slice(had.length - offset) };
}

/** Yields at once, after each change, and after a long silence. It ends when the run has ended or is gone. */
export async function* followReply(
  store: RunStore,
  reader: ThreadReader,
  runId: string,
  signal: AbortSignal,
): AsyncGenerator<Reply> {
  const news: { pieces: Piece[]; hasProgress: boolean; hasGap: boolean } = {
    pieces: [],
    hasProgress: true,
    hasGap: true,
  };
  let wake = (): void => undefined;
  const hearProgress = (): void => {
    news.hasProgress = true;
    wake();
  };
  const hearPiece = (piece: Piece | null): void => {
    if (piece) news.pieces.push(piece);
    else news.hasGap = true;
    wake();
  };
  const timer = setInterval(hearProgress, LONGEST_SILENCE_MS).unref();
  signal.addEventListener("abort", hearProgress);
  const stops = [() => clearInterval(timer)];
  try {
    stops.push(await followProgress(store, runId, hearProgress));
    stops.push(await followPieces(store, runId, hearPiece));
    let [exchange, draft]: [Exchange?, Written?] = [];
    while (!signal.aborted) {
      const woken = new Promise<void>((resolve) => (wake = resolve));
      const { pieces, hasProgress, hasGap } = news;
      Object.assign(news, { pieces: [], hasProgress: false, hasGap: false });
      for (const piece of [...(hasGap ? await readDraft(store, runId) : []), ...pieces]) {
        const next = extended(draft, piece);
        news.hasGap ||= !next;
        draft = next ?? draft;
      }
      if (hasProgress) exchange = await reader.exchangeOf(runId);
      if (!exchange) return;
      yield { exchange, draft };
      if (exchange.run.endedAt !== null) return;
      await woken;
    }
  } finally {
    for (const stop of stops) stop();
  }
}
