// One run of a workflow's function, in memory. It moves only when it is told an outcome, and then as far as it can, so the
// same outcomes in the same order always lead to the same calls.
import { AsyncLocalStorage } from "node:async_hooks";
import { hash } from "node:crypto";
import { nextTick } from "node:process";
import type { z } from "zod";
import { messageOf } from "../errors.js";
import type { CheckedWorkflow } from "../project/handler-list.js";
import type { Turn } from "../run/workflow-tasks.js";
import { digest } from "../util/digest.js";
import { childOf, member, type Json, type JsonObject } from "../util/json.js";
import { describeIssues } from "../util/options.js";
import { FlowError, type Flow } from "../workflows.js";
import { defaultsIn, restoreDefaults } from "./defaults.js";
import { errorFor } from "./errors.js";
import {
  delegateRequest,
  forEachRequest,
  invokeRequest,
  sleepRequest,
  stepRequest,
  undoRequest,
  waitRequest,
  type Request,
} from "./requests.js";
import type { FlowCall, FlowOutcome, Origin } from "../engine/history.js";
import { listenBriefly, own } from "./unhandled.js";
import { storable } from "./values.js";

const MOST_CALLS = 10_000;
const MOST_OPEN_CALLS = 1000;
const MAX_PROGRESS_BYTES = 64 * 1024;
const FOREIGN_AWAIT =
  "it awaits something other than flow, such as a timer or a request; do that in a step, not in the function or its schemas, or use flow.sleep";

/** Its `trail` holds the numbers of those around it, and its own. */
interface Transaction {
  trail: string;
  above?: Transaction;
  failure?: { error: unknown };
}

const NO_TRANSACTION: Transaction = { trail: "" };

/** It slows every promise of the process on Node 20, so nothing uses it before a transaction does. */
const current = new AsyncLocalStorage<Transaction>();

export type Call = Turn["calls"][number];

/** What a call returns. It knows whether anybody has looked at it, so that no failure is passed over. */
class Pending extends Promise<Json | undefined> {
  static override readonly [Symbol.species] = Promise;
  isAwaited = false;

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<Fulfilled, Rejected>(
    ...handlers: Parameters<typeof Promise.prototype.then<Fulfilled, Rejected>>
  ): Promise<Fulfilled | Rejected> {
    this.isAwaited = true;
    return super.then(...handlers);
  }
}

interface Open extends Pick<FlowCall, "kind" | "within">, Pick<Request, "onEdit"> {
  promise: Pending;
  resolve: (value: Json | undefined) => void;
  reject: (error: unknown) => void;
}

export class Instance {
  /** How many outcomes it has been told. It is -1 until it starts. */
  seen = -1;
  /** The calls that it has made, from the one that is number `recorded` on. */
  readonly calls: Call[] = [];
  recorded = 0;
  progress: { after: number; value: Json }[] = [];
  /** Why the run has to fail. No `catch` can take this back. */
  fault: { error: unknown; after: number } | undefined;
  returned: { result: Json } | undefined;
  /** The trails of those that are open. */
  readonly transactions = new Set<string>();
  /** Hears that something other than `flow` has moved it. */
  onStray: ((error: unknown) => void) | undefined;
  /** The rejections of its own promises that Node has found unhandled, where the worker hears of those. */
  readonly uncaught: { error: unknown; isHandled: () => boolean }[] = [];

  private readonly open = new Map<number, Open>();
  private readonly rejected = new Map<Pending, unknown>();
  private readonly repeats = new Map<string, number>();
  private readonly counts = { transactions: 0, randoms: 0, refusals: 0 };
  private now: number;
  private isMoving = false;

  constructor(
    private readonly workflow: CheckedWorkflow,
    readonly origin: Origin,
  ) {
    this.now = origin.startedAt;
  }

  /** The kinds of the calls that have not ended. */
  get awaited(): Pick<FlowCall, "kind">[] {
    return [...this.open.values()];
  }

  get thrown(): unknown[] {
    return [...this.rejected.values()];
  }

  /** The errors that nothing has awaited. */
  get unheard(): unknown[] {
    return [
      ...[...this.rejected].flatMap(([{ isAwaited }, error]) => (isAwaited ? [] : [error])),
      ...this.uncaught.flatMap(({ error, isHandled }) => (isHandled() ? [] : [error])),
    ];
  }

  start(input: JsonObject): Promise<void> {
    return this.move(() => void this.run(input));
  }

  tell({ call, at, failure, edited }: FlowOutcome, output: JsonObject | undefined): Promise<void> {
    this.now = Math.max(this.now, at);
    // A transaction that has failed no longer waits for its calls.
    const open = this.open.get(call);
    this.open.delete(call);
    return this.move(() => {
      try {
        if (edited) open?.onEdit?.(edited);
      } catch (error) {
        return this.fail(error);
      }
      if (open && failure) this.reject(open, errorFor(failure));
      else open?.resolve(valueOf(open.kind, output));
    });
  }

  /** Lets all its sleeps and waits time out at once, to see what would follow. It is of no use afterwards. */
  async timeOutAll(): Promise<void> {
    for (const call of [...this.open.keys()]) await this.tell({ call, at: this.now }, {});
  }

  /** Fails it, if only something other than `flow` could move it now. */
  checkNotStuck(): void {
    if (!this.returned && this.open.size === 0) this.stray();
  }

  /** Node runs a tick that a promise callback has asked for only when no such callback is left, and before any I/O. */
  private async move(begin: () => void): Promise<void> {
    this.seen++;
    this.isMoving = true;
    begin();
    if (this.rejected.size > 0) listenBriefly();
    await Promise.resolve();
    await new Promise((resolve) => nextTick(resolve));
    this.isMoving = false;
  }

  private async run(given: JsonObject): Promise<void> {
    const { input, output, run } = this.workflow;
    try {
      const parsed = await checked(input, given, "input");
      if (this.origin.defaults) restoreDefaults(parsed, this.origin.defaults);
      const defaults = input && !this.origin.defaults ? defaultsIn(parsed, given) : [];
      if (defaults.length > 0) this.origin.defaults = defaults;
      const result = await checked(output, await run(parsed, this.flow), "output");
      if (!this.isMoving) this.stray();
      else this.returned = { result: storable(result === undefined ? {} : result, "output") };
    } catch (error) {
      this.fail(error);
    }
  }

  /** Whatever happens while nothing is moving it comes of an await of something else. */
  private fail(error: unknown): void {
    if (this.isMoving) this.fault ??= { error, after: this.seen };
    else this.stray();
  }

  private stray(): void {
    if (this.fault) return;
    this.fault = { error: new FlowError(FOREIGN_AWAIT, { reason: "invalid_workflow" }), after: Infinity };
    this.onStray?.(this.fault.error);
  }

  private reject({ promise, reject }: Open, error: unknown): void {
    this.rejected.set(promise, error);
    if (error instanceof Object) own(error, (error, isHandled) => this.uncaught.push({ error, isHandled }));
    // It may be awaited later, so it is no business of Node's.
    void Promise.prototype.then.call(promise, undefined, () => undefined);
    reject(error);
  }

  private readonly flow: Record<keyof Flow, unknown> = {
    step: this.method("step", stepRequest),
    invoke: this.method("invoke", invokeRequest),
    forEach: this.method("forEach", forEachRequest),
    delegate: this.method("delegate", delegateRequest),
    sleep: this.method("sleep", sleepRequest),
    waitFor: this.method("waitFor", waitRequest),
    transaction: (body: () => unknown) => this.transaction(body),
    now: () => this.now,
    random: () => parseInt(hash("sha256", `${this.origin.seed} ${this.counts.randoms++}`).slice(0, 13), 16) / 2 ** 52,
    progress: (value: unknown) => {
      this.progress.push({ after: this.seen, value: storable(value, "progress", MAX_PROGRESS_BYTES) });
    },
  };

  /** Arguments that are wrong fail the run, and are thrown only to end the loop that they may be in. */
  private method(name: string, requestOf: (...args: [unknown, unknown, unknown]) => Request): unknown {
    return (...args: [unknown, unknown, unknown]): Promise<unknown> => {
      const transaction = current.getStore() ?? NO_TRANSACTION;
      if (!this.isMoving) this.stray();
      const failure = failureOf(transaction);
      // A loop that catches this would never end.
      if (this.fault || (failure && this.counts.refusals++ > MOST_OPEN_CALLS)) return new Promise(() => undefined);
      if (failure) return refusal(failure.error);
      try {
        return this.call(requestOf(...args), transaction);
      } catch (cause) {
        const reason = cause instanceof FlowError ? cause.reason : "invalid_workflow";
        this.fail(new FlowError(`flow.${name}: ${messageOf(cause)}`, { reason }));
        throw cause;
      }
    };
  }

  private call(
    { kind, target, inputs, step, stops, approval, rationale, onEdit }: Request,
    { trail }: Transaction,
  ): Pending {
    const index = this.recorded + this.calls.length;
    if (kind !== "undo") checkLimits(index, this.open.size);
    const stem = `${encodeURIComponent(target)}#${digest([kind, inputs]).slice(0, 16)}`;
    const repeat = this.repeats.get(stem) ?? 0;
    this.repeats.set(stem, repeat + 1);
    const within = trail === "" ? undefined : trail;
    this.calls.push({
      call: { kind, key: `${stem}.${repeat}`, after: this.seen, within, stops, rationale, step },
      inputs,
      approval,
    });

    let settlers: Pick<Open, "resolve" | "reject"> | undefined;
    const promise = new Pending((resolve, reject) => (settlers = { resolve, reject }));
    if (settlers) this.open.set(index, { kind, within, onEdit, promise, ...settlers });
    return promise;
  }

  private async transaction(body: () => unknown): Promise<unknown> {
    const above = current.getStore();
    const transaction: Transaction = { trail: `${above?.trail ?? ""}t${++this.counts.transactions}/`, above };
    this.transactions.add(transaction.trail);
    try {
      return await current.run(transaction, body);
    } catch (error) {
      if (!this.isMoving) this.fail(error);
      // The one around it is being undone, and this with it.
      if (this.fault || (above && failureOf(above))) throw error;
      transaction.failure = { error };
      const stopped = [...this.open].filter(([, { within }]) => within?.startsWith(transaction.trail));
      for (const [index] of stopped) this.open.delete(index);
      await this.call(undoRequest(stopped.map(([index]) => index)), transaction);
      for (const [, open] of stopped) {
        this.reject(open, error);
        this.rejected.delete(open.promise);
      }
      throw error;
    } finally {
      this.transactions.delete(transaction.trail);
    }
  }
}

function failureOf({ failure, above }: Transaction): Transaction["failure"] {
  return failure ?? (above && failureOf(above));
}

/** Of a call in a transaction that has failed. Nothing has to await it. */
function refusal(error: unknown): Promise<never> {
  const promise = Promise.resolve().then((): never => {
    throw error;
  });
  promise.catch(() => undefined);
  return promise;
}

function checkLimits(made: number, open: number): void {
  const refuse = (message: string): never => {
    throw new FlowError(message, { reason: "limit" });
  };
  if (made >= MOST_CALLS)
    refuse(`a function makes at most ${MOST_CALLS} calls; move some to flow.invoke or flow.forEach`);
  if (open >= MOST_OPEN_CALLS)
    refuse(`at most ${MOST_OPEN_CALLS} calls can be open at once; await some, or use flow.forEach`);
}

function valueOf(kind: FlowCall["kind"], output: JsonObject | undefined): Json | undefined {
  if (kind === "step") return output;
  if (kind === "sleep" || kind === "undo") return undefined;
  return kind === "waitFor" ? member(childOf(member(output, "data"), 0), "canonical") : member(output, "result");
}

async function checked(schema: z.ZodType | undefined, value: unknown, name: "input" | "output"): Promise<unknown> {
  const result = await schema?.safeParseAsync(value);
  if (result?.success === false) throw new FlowError(describeIssues(result.error, name), { reason: `invalid_${name}` });
  return result ? result.data : value;
}
