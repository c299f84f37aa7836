import { pino } from "pino";

/** A logger, and the lines that it has written. */
export function recordLog(level = "trace") {
  const lines = [];
  return { lines, logger: pino({ level }, { write: (line) => lines.push(JSON.parse(line)) }) };
}
