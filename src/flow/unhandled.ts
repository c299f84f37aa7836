// A call's error may pass through an async helper that nothing awaits yet, or ever will. Node takes that for an unhandled
// rejection, and would end the process. It is the run's business instead.
import { setImmediate } from "node:timers";
import { callErrorIn } from "./errors.js";

type Hear = (error: unknown, isHandled: () => boolean) => void;

const owners = new WeakMap<object, Hear>();
const handledLate = new WeakSet<Promise<unknown>>();
let isListening = false;

export function own(error: object, hear: Hear): void {
  owners.set(error, hear);
  if (!process.listeners("rejectionHandled").includes(onHandled)) process.on("rejectionHandled", onHandled);
}

/** Node reports such a rejection before the event loop goes on, so the process is not listened to for any longer. */
export function listenBriefly(): void {
  if (isListening) return;
  isListening = true;
  process.on("unhandledRejection", onRejection);
  setImmediate(() => {
    isListening = false;
    process.off("unhandledRejection", onRejection);
  });
}

function onRejection(error: unknown, promise: Promise<unknown>): void {
  const hear = owners.get(callErrorIn(error) ?? {});
  if (hear) hear(error, () => handledLate.has(promise));
  else if (process.listenerCount("unhandledRejection") === 1) throw error;
}

function onHandled(promise: Promise<unknown>): void {
  handledLate.add(promise);
}
