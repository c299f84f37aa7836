/** What a `Retry-After` header asks for in milliseconds, and 0 without one. It is a number of seconds, or a date. */
export function retryAfterOf(header = ""): number {
  const ms = /^[\d.]*$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? ms : 0;
}
