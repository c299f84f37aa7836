// What people are told of an undo that has failed.
import { timestamp, type RunContext } from "../context.js";
import { idOf } from "../ids.js";
import type { Run } from "../run.js";
import { effects, nameOf, type Effect } from "./effects.js";

function queuedBehind({ undoing }: Run, effect: Effect): number[] {
  return undoing.queue.filter((number) => number < effect.number);
}

export function namedBehind({ run, cells }: RunContext, effect: Effect): Effect[] {
  return effects.findAll(cells, queuedBehind(run, effect).slice(0, 10)).filter((older) => older !== undefined);
}

export function describeFailedUndo(ctx: RunContext, effect: Effect): string {
  const { run } = ctx;
  const { attempts = [] } = effect.rollback ?? {};
  const retry = run.undoing.retries?.find((one) => one.effect === effect.number);
  const behind = queuedBehind(run, effect);
  const names = namedBehind(ctx, effect).map(nameOf);
  return [
    `Undoing ${nameOf(effect)} failed ${attempts.length} times: ${attempts.at(-1)?.error ?? ""}`,
    ...(behind.length > 0 ? [`Waiting behind it (${behind.length}): ${names.join(", ")}`] : []),
    ...(retry
      ? [
          `invoq tries again about once a minute until ${timestamp(retry.until)}, and closes this alert if that succeeds`,
        ]
      : []),
    whatToType(run, effect),
  ].join(". ");
}

export function whatToType(run: Run, { number }: Effect): string {
  const id = idOf("undo", run.id, number);
  return `Run "invoq rollbacks retry ${id}", or deal with it by hand and run "invoq rollbacks resolve ${id} --note TEXT"`;
}

export function undoFailure({ cells }: RunContext, number: number): string {
  const effect = effects.get(cells, number);
  return `${nameOf(effect)} could not be undone: ${effect.rollback?.attempts.at(-1)?.error ?? ""}`;
}
