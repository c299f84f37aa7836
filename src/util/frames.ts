const OWN_CODE = new URL("..", import.meta.url).pathname;

/** Where users' code threw, innermost first. Unlike the message, this quotes no payload. */
export function framesOf(error: unknown): string[] {
  const stack = error instanceof Error ? (error.stack ?? "").replace(error.message, "") : "";
  const frames = stack.match(/(?<=^ {4}at ).*:\d+:\d+\)?$/gm) ?? [];
  return frames.filter((frame) => !frame.includes("node:") && !frame.includes(OWN_CODE)).slice(0, 5);
}
