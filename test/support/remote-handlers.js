// Handlers that do whatever the test's outside world says, so that one test can script workers in any process.
export function remoteHandlers(url, capabilities, StepError) {
  async function ask(name, message, ctx) {
    const { runId, step, attempt, idempotencyKey: key } = ctx;
    const body = JSON.stringify({ ...message, runId, step, attempt, key, pid: process.pid });
    const response = await fetch(`${url}/${encodeURIComponent(name)}`, { method: "POST", body, signal: ctx.signal });
    const reply = await response.json();
    if (response.ok) return reply;
    throw new StepError(reply.error, reply);
  }

  return Object.entries(capabilities).map(([name, { compensate, reconcile, run = true, ...flags }]) => ({
    id: name,
    ...flags,
    ...(run && { run: (input, ctx) => ask(name, { input }, ctx) }),
    ...(reconcile && { reconcile: (doubt, ctx) => ask(`reconcile ${name}`, doubt, ctx) }),
    ...(compensate && {
      rollbackRetry: { max: 2, backoff: "10ms" },
      compensate: (what, ctx) => ask(`undo ${name}`, what, ctx),
    }),
  }));
}
