// The project's own `setup` and `teardown`.
import type { Logger } from "pino";
import { InvoqError, messageOf } from "../errors.js";
import { framesOf } from "../util/frames.js";
import { unlessAborted, within } from "../util/timing.js";

type Hook = (() => unknown) | undefined;

/** A pool waits for a connection that a stopped handler never gives back. */
const TEARDOWN_MS = 10_000;

/** Returns the way to tear down, which never rejects. */
export async function setUp(
  setup: Hook,
  teardown: Hook,
  log: Logger,
  signal?: AbortSignal,
): Promise<() => Promise<void>> {
  signal?.throwIfAborted();
  try {
    const settingUp = Promise.resolve(setup?.());
    await (signal ? unlessAborted(signal, settingUp) : settingUp);
  } catch (cause) {
    const [frame] = framesOf(cause);
    const message = `setup failed, so the worker has not started: ${messageOf(cause)}${frame ? `, at ${frame}` : ""}`;
    throw new InvoqError("invalid_catalog", message, { cause });
  }
  signal?.throwIfAborted();
  const tearDown = async (): Promise<void> => {
    try {
      await teardown?.();
    } catch (error) {
      log.error({ error: messageOf(error), stack: framesOf(error) }, "teardown failed");
    }
  };
  return async () => {
    if ((await within(TEARDOWN_MS, tearDown())) === null)
      log.error(`teardown has not finished after ${TEARDOWN_MS / 1000} s`);
  };
}
