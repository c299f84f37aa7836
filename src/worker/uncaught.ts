// Keeps one handler's bug from ending the process in the middle of other handlers' effects.
import { AsyncLocalStorage } from "node:async_hooks";
import { framesOf, messageOf } from "../errors.js";
import type { WorkerContext } from "./context.js";

/** A handler that hangs must not keep a broken process for good. */
const LAST_GRACE_MS = 3_600_000;

const blamed = new AsyncLocalStorage<(error: unknown) => void>();
const workers = new Map<WorkerContext, (graceMs: number) => Promise<void>>();
let isEnding = false;

/** Returns the way to stop. The process's listeners are shared by all its workers. */
export function handleUncaught(worker: WorkerContext, close: (graceMs: number) => Promise<void>): () => void {
  worker.withBlame = (blame, execute) => blamed.run(blame, execute);
  if (workers.size === 0) process.on("uncaughtException", onException).on("unhandledRejection", onRejection);
  workers.set(worker, close);
  return () => {
    workers.delete(worker);
    if (workers.size === 0) process.off("uncaughtException", onException).off("unhandledRejection", onRejection);
  };
}

function onRejection(error: unknown): void {
  (blamed.getStore() ?? log("unhandled rejection outside any step"))(error);
}

/** Nobody knows what an exception from elsewhere has left broken, so the process ends, but only after its effects. */
function onException(error: unknown): void {
  const blame = blamed.getStore();
  (blame ?? log("uncaught exception outside any step; the worker ends when its effects have"))(error);
  if (blame || isEnding) return;
  isEnding = true;
  void Promise.allSettled([...workers.values()].map((close) => close(LAST_GRACE_MS))).then(() => process.exit(1));
}

function log(message: string): (error: unknown) => void {
  const [worker] = workers.keys();
  return (error) => worker?.resources.log.error({ error: messageOf(error), stack: framesOf(error) }, message);
}
