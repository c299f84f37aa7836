// Keeps one handler's bug from ending the process in the middle of other handlers' effects.
import { AsyncLocalStorage, executionAsyncResource } from "node:async_hooks";
import { framesOf, messageOf } from "../errors.js";
import type { Blame } from "./blame.js";
import type { WorkerContext } from "./context.js";

/** A handler that hangs must not keep a broken process for good. */
const LAST_GRACE_MS = 3_600_000;

const blamed = new AsyncLocalStorage<Blame>();
const workers = new Map<WorkerContext, (graceMs: number) => Promise<void>>();
const handledLate = new WeakSet<Promise<unknown>>();
let isEnding = false;

/** Returns the way to stop. The process's listeners are shared by all its workers. */
export function handleUncaught(worker: WorkerContext, close: (graceMs: number) => Promise<void>): () => void {
  worker.withBlame = (blame, execute) => blamed.run(blame, execute);
  if (workers.size === 0)
    process
      .on("uncaughtException", onException)
      .on("unhandledRejection", onRejection)
      .on("rejectionHandled", onHandled);
  workers.set(worker, close);
  return () => {
    workers.delete(worker);
    if (workers.size === 0)
      process
        .off("uncaughtException", onException)
        .off("unhandledRejection", onRejection)
        .off("rejectionHandled", onHandled);
  };
}

function onRejection(error: unknown, promise: Promise<unknown>): void {
  (blamed.getStore() ?? log("unhandled rejection outside any step"))(error, true, () => handledLate.has(promise));
}

function onHandled(promise: Promise<unknown>): void {
  handledLate.add(promise);
}

/** Nobody knows what an exception from elsewhere has left broken, so the process ends, but only after its effects. */
function onException(error: unknown): void {
  const blame = blamed.getStore();
  (blame ?? log("uncaught exception outside any step; the worker ends when its effects have"))(error, isOwnCallback());
  if (blame || isEnding) return;
  isEnding = true;
  void Promise.allSettled([...workers.values()].map((close) => close(LAST_GRACE_MS))).then(() => process.exit(1));
}

/** A socket keeps the context of the step that opened it, whoever uses it now. A timer is its step's own. */
function isOwnCallback(): boolean {
  const isAlone = [...workers.keys()].reduce((sum, { active }) => sum + active, 0) <= 1;
  return isAlone || ["Timeout", "Immediate"].includes(executionAsyncResource().constructor.name);
}

function log(message: string): Blame {
  const [worker] = workers.keys();
  return (error) => worker?.resources.log.error({ error: messageOf(error), stack: framesOf(error) }, message);
}
