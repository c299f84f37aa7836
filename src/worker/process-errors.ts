// Sees the process's uncaught errors before its listeners do. One more listener would not serve: it could keep nothing
// from the others, and with it Node would no longer end a process that has none.
import { isPromise } from "node:util/types";

export interface Uncaught {
  error: unknown;
  isRejection: boolean;
  /** Set if Node has yet to make an exception of it: whether something has handled the promise since. */
  isHandled?: () => boolean;
  /** False if there are none. */
  tellListeners: () => boolean;
}

/** The promises whose rejections were kept from the listeners, and whether each has been handled since. */
const kept = new WeakMap<object, boolean>();

/**
 * @param take True if it has dealt with the error.
 * @returns The way to stop.
 */
export function interceptErrors(take: (uncaught: Uncaught) => boolean): () => void {
  let isOn = true;
  let latest: { emit: unknown; inner: unknown } | undefined;

  const wrap = (): void => {
    const inner = Reflect.get(process, "emit");
    if (inner === latest?.emit) return;
    function emit(this: unknown, event: unknown, ...args: unknown[]): unknown {
      const tellListeners = (): boolean => Boolean(Reflect.apply(inner, this, [event, ...args]));
      const [subject, detail] = args;
      // A library may have wrapped this one, which is then wrapped again.
      if (!isOn || emit !== latest?.emit) return tellListeners();
      if (event === "uncaughtException")
        return take({ error: subject, isRejection: detail === "unhandledRejection", tellListeners });
      if (event === "unhandledRejection" && isPromise(detail)) {
        kept.set(detail, false);
        const passOn = (): boolean => kept.delete(detail) && tellListeners();
        return take({
          error: subject,
          isRejection: true,
          isHandled: () => kept.get(detail) === true,
          tellListeners: passOn,
        });
      }
      if (event !== "rejectionHandled" || !isPromise(subject) || !kept.has(subject)) return tellListeners();
      kept.set(subject, true);
      return true;
    }
    latest = { emit, inner };
    Reflect.set(process, "emit", emit);
  };

  wrap();
  // Libraries such as signal-exit put back the `emit` that they found when they were loaded.
  process.on("uncaughtExceptionMonitor", wrap);
  return () => {
    isOn = false;
    process.off("uncaughtExceptionMonitor", wrap);
    if (latest && Reflect.get(process, "emit") === latest.emit) Reflect.set(process, "emit", latest.inner);
  };
}
