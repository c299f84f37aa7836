// Follows one of the server's event streams. `EventSource` cannot send the token as a header.
import { send, sleep } from "./api.js";

const RECONNECT_MS = 1000;
/** The server sends something every ten seconds. */
const SILENT_AFTER_MS = 25_000;

interface Listener {
  hear: (event: string, data: string) => void;
  /** The stream has broken, or could not be opened. It is tried again. */
  lost: () => void;
}

/** Until the signal is aborted, or the stream has ended for good. */
export async function follow(path: string, signal: AbortSignal, { hear, lost }: Listener): Promise<void> {
  let isOver = false;
  for (;;) {
    const silence = new AbortController();
    const stop = (): void => silence.abort();
    let timer = setTimeout(stop, SILENT_AFTER_MS);
    try {
      const response = await send(path, { signal: AbortSignal.any([signal, silence.signal]) });
      if (response.status === 403 || response.status === 404) return;
      const reader = response.ok ? response.body?.pipeThrough(new TextDecoderStream()).getReader() : undefined;
      for (let rest = "", read; (read = await reader?.read()) && !read.done;) {
        clearTimeout(timer);
        timer = setTimeout(stop, SILENT_AFTER_MS);
        const blocks = (rest + read.value).split("\n\n");
        rest = blocks.pop() ?? "";
        for (const block of blocks) {
          const event = /^event: (.*)/m.exec(block)?.[1] ?? "heartbeat";
          isOver ||= event === "end";
          hear(event, /^data: (.*)/m.exec(block)?.[1] ?? "");
        }
      }
    } catch {
      // It has broken.
    } finally {
      clearTimeout(timer);
    }
    if (isOver || signal.aborted) return;
    lost();
    await sleep(RECONNECT_MS);
  }
}
