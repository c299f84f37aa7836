// The client's methods, over runs in memory.
import { z } from "zod";
import { approvalBallot, rejectionBallot } from "../client/approvals.js";
import { completion, failure, lateCallError, type Reported } from "../client/call-reports.js";
import type { Client } from "../client/client.js";
import { eventOf } from "../client/events.js";
import { invocationOf, type InvokeOptions, type RunHandle } from "../client/invoke.js";
import { resolving } from "../client/rollbacks.js";
import { cancelling, rollingBack } from "../client/runs.js";
import { acting } from "../client/shapes.js";
import type { InvokeArguments, RunOf, WorkflowName } from "../client/typed.js";
import { signalOf, type WaitOptions } from "../client/until.js";
import { InvoqError } from "../errors.js";
import { approvals, type Approval } from "../run/approvals/approvals.js";
import { vote, type Ballot } from "../run/approvals/votes.js";
import { callBack } from "../run/calls/callbacks.js";
import { calls } from "../run/calls/calls.js";
import type { RunContext } from "../run/context.js";
import { callDocument, effectDocument, type CallDocument, type EffectDocument } from "../run/documents/effects.js";
import { runDocument } from "../run/documents/run.js";
import { traceDocuments } from "../run/documents/trace.js";
import { mayBe, parseId, type Kind } from "../run/ids.js";
import { messages, type InboxMessage } from "../run/inbox.js";
import { reservationOf, runOf, runReserved } from "../run/invocation.js";
import { cancel, problemWithRun, rollBackRun, type Invocation } from "../run/lifecycle.js";
import { effects, isOpenRollback } from "../run/rollback/effects.js";
import { resolveUndo, retryUndo } from "../run/rollback/undo.js";
import { hasEnded, hasSettled } from "../run/run.js";
import type { Memory } from "../store/memory/store.js";
import { newRunId } from "../store/unique.js";
import { digest } from "../util/digest.js";
import { duration, parse, type Duration } from "../util/options.js";
import type { Simulation } from "./simulation.js";

export interface TestClock {
  now(): Date;
  /** Resolves once all that is due up to then has happened, in order. `0s` lets the runs get as far as they can now. */
  advance(by: Duration): Promise<void>;
  set(to: Date): Promise<void>;
  /** For a handler or an agent's script that is to take this long. */
  sleep(time: Duration): Promise<void>;
}

/** Ids are given whole, and lists have no pages. Waiting for a run moves the clock as far as it takes. */
export interface TestKit extends Pick<Client, "invoke"> {
  clock: TestClock;
  runs: Pick<Client["runs"], "show" | "trace" | "cancel" | "rollback">;
  approvals: Pick<Client["approvals"], "approve" | "reject"> & { list(): Promise<Approval[]> };
  rollbacks: Pick<Client["rollbacks"], "retry" | "resolve"> & { list(): Promise<EffectDocument[]> };
  inbox: { list(): Promise<InboxMessage[]> };
  events: Pick<Client["events"], "send">;
  agents: Pick<Client["agents"], "complete" | "fail">;
}

export function kitOf(memory: Memory, simulation: Simulation): TestKit {
  const reservations = new Map<string, string>();
  const runIdOf = (id: string): string => {
    const reservation = reservations.get(id);
    return reservation ? runOf(reservation) : id;
  };

  /** Like a request to Redis, it answers in a while, and refuses by rejecting. */
  async function act<Result>(action: () => Result | Promise<Result>): Promise<Result> {
    try {
      return await action();
    } finally {
      simulation.stir();
    }
  }

  function changeRow<Result>(
    kind: Kind,
    id: string,
    has: (ctx: RunContext, number: number) => unknown,
    change: (ctx: RunContext, number: number) => Result,
  ): Result {
    const { runId = id, number = null } = parseId(id) ?? {};
    return memory.change(runId, (ctx) => {
      if (number !== null && mayBe([kind], id) && has(ctx, number)) return change(ctx, number);
      throw new InvoqError("not_found", `there is no ${JSON.stringify(id)}; give the whole id`);
    });
  }

  function invoke<Name extends WorkflowName>(
    workflow: Name,
    ...rest: InvokeArguments<Name>
  ): Promise<RunHandle<RunOf<Name>>>;
  function invoke(workflow: string, input: unknown = {}, options: InvokeOptions = {}): Promise<RunHandle> {
    return act(() => accept(invocationOf(workflow, input, options)));
  }

  function accept(invocation: Invocation): RunHandle {
    const problem = problemWithRun(memory.catalogVersion, invocation);
    if (problem !== null) throw new InvoqError("invalid_input", problem);
    const { key } = invocation;
    const earlier = key ? reservations.get(key) : undefined;
    const runId = earlier ? runReserved(earlier, invocation) : newRunId();
    if (!earlier) memory.create(runId, invocation);
    if (key) reservations.set(key, reservationOf(runId, invocation));
    const when = (isReady: typeof hasEnded) => async (options?: WaitOptions) =>
      runDocument(await simulation.until(runId, isReady, signalOf(options)));
    return { run_id: runId, created: !earlier, result: when(hasEnded), settled: when(hasSettled) };
  }

  const cast = (id: string, ballot: Ballot): Approval =>
    changeRow(
      "apr",
      id,
      ({ cells }, number) => approvals.find(cells, number),
      (ctx, number) => vote(ctx, number, ballot, memory.catalogVersion.catalog.approvers),
    );

  const changeRollback = (id: string, change: (ctx: RunContext, number: number) => void): EffectDocument =>
    changeRow(
      "undo",
      id,
      ({ cells }, number) => effects.find(cells, number),
      (ctx, number) => {
        change(ctx, number);
        return effectDocument(ctx.run.id, effects.get(ctx.cells, number));
      },
    );

  async function reportCall(id: string, { reply, judge }: Reported): Promise<CallDocument> {
    const withCall = <Result>(change: (ctx: RunContext, number: number) => Result): Result =>
      changeRow("call", id, ({ cells }, number) => calls.find(cells, number), change);
    const outcome = await judge(withCall(({ cells }, number) => calls.get(cells, number)));
    const counted = withCall((ctx, number) => callBack(ctx, number, digest(reply), outcome));
    const document = withCall((ctx, number) => callDocument(ctx, calls.get(ctx.cells, number)));
    if (counted) return document;
    throw lateCallError(document);
  }

  const show: TestKit["runs"]["show"] = (id) => act(() => runDocument(memory.read(runIdOf(id))));
  return {
    invoke,
    clock: clockOf(memory, simulation),
    runs: {
      show,
      trace: (id) => act(() => traceDocuments(memory.trace(runIdOf(id)))),
      async cancel(id, options = {}) {
        const { as, reason = null } = parse(cancelling, options);
        await act(() => memory.change(runIdOf(id), (ctx) => cancel(ctx, as, reason)));
        return show(id);
      },
      async rollback(id, options = {}) {
        const { as, signal } = parse(rollingBack, options);
        memory.change(runIdOf(id), (ctx) => rollBackRun(ctx, as));
        return runDocument(await simulation.until(runIdOf(id), ({ tasks }) => tasks.length === 0, signal));
      },
    },
    approvals: {
      list: () =>
        act(() =>
          memory.contexts.flatMap(({ cells }) => approvals.all(cells)).filter(({ status }) => status === "pending"),
        ),
      approve: (id, options) => act(() => cast(id, approvalBallot("library", options))),
      reject: (id, options) => act(() => cast(id, rejectionBallot("library", options))),
    },
    rollbacks: {
      list: () =>
        act(() =>
          memory.contexts.flatMap(({ run, cells }) =>
            effects
              .all(cells)
              .filter(isOpenRollback)
              .map((effect) => effectDocument(run.id, effect)),
          ),
        ),
      retry: (id, options = {}) =>
        act(() => changeRollback(id, (ctx, number) => retryUndo(ctx, number, parse(acting, options).as))),
      resolve: (id, options) =>
        act(() => {
          const { as, note } = parse(resolving, options);
          return changeRollback(id, (ctx, number) => resolveUndo(ctx, number, as, note));
        }),
    },
    inbox: {
      list: () =>
        act(() =>
          memory.contexts
            .flatMap(({ cells }) => messages.all(cells))
            .filter(({ acknowledged }) => !acknowledged)
            .reverse(),
        ),
    },
    events: {
      send: (eventType, data, options) =>
        act(() => {
          const sent = eventOf(memory.now, eventType, data, options);
          return { ...sent.event, ...simulation.events.send(sent) };
        }),
    },
    agents: {
      complete: (id, result) => act(() => reportCall(id, completion(result))),
      fail: (id, options) => act(() => reportCall(id, failure(options))),
    },
  };
}

function clockOf(memory: Memory, simulation: Simulation): TestClock {
  return {
    now: () => new Date(memory.now),
    advance: async (by) => simulation.advanceTo(memory.now + parse(duration, by)),
    sleep: async (time) => simulation.executions.sleep(parse(duration, time)),
    async set(to) {
      const future = z.date().min(memory.now, "the clock cannot go back; give createTestKit an earlier `now`");
      await simulation.advanceTo(parse(future, to).getTime());
    },
  };
}
