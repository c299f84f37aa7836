// Runs the bodies of an instance's transactions and of its `flow.race`, and stops those that throw or lose.
import type { Finding } from "../run/findings.js";
import { FlowError } from "../workflows.js";
import { isDefect } from "./defects.js";
import { comesOf, lostRace } from "./errors.js";
import type { Open } from "./open.js";
import type { Pending } from "./pending.js";
import { undoRequest, type Request } from "./requests.js";
import { currentScope, failureOf, isInside, type Scope } from "./scopes.js";
import { listenBriefly } from "./unhandled.js";

const UNDONE_BEFORE = "the transaction was undone in the run that this retries, and what followed from that stands";

export type Body = (flow: unknown) => unknown;

/** The instance. */
export interface Host {
  /** How many calls it has made, and those that have not ended. */
  made: () => number;
  open: Map<number, Open>;
  flowIn: (scope: Scope) => unknown;
  call: (request: Request, scope: Scope) => Pending;
  report: (finding: Finding) => void;
  /** False if the function has a fault, which this error of a body may itself be. */
  goesOnAfter: (error: unknown) => boolean;
  /** Nothing has to await this rejection. */
  rejectUnheard: (open: Open, error: unknown) => void;
}

export class ScopeRunner {
  transactionCount = 0;
  /** The trails of the transactions that have been told outcomes which the run before has undone. */
  readonly undoneBefore = new Set<string>();
  /** By call: the bugs for which a transaction would be undone. */
  readonly undosOfDefects = new Map<number, unknown>();
  /** The transactions that are open or being undone, and those that have thrown. */
  private readonly open = new Set<Scope>();
  private readonly thrown = new Set<Scope>();

  constructor(private readonly host: Host) {}

  get openTransactions(): string[] {
    return [...this.open].map(({ trail }) => trail);
  }

  get openOrThrown(): Scope[] {
    return [...this.open, ...this.thrown];
  }

  /** The trail of the transaction that the error comes of, if any. */
  transactionOf(error: unknown): string | undefined {
    return [...this.thrown].findLast(({ failure }) => failure && comesOf(error, failure.error))?.trail;
  }

  async transaction(body: Body, above: Scope): Promise<unknown> {
    const { host } = this;
    const trail = `${above.trail}t${++this.transactionCount}/`;
    const transaction: Scope = { kind: "transaction", trail, above, made: host.made(), isOpen: true };
    this.open.add(transaction);
    try {
      const result = await currentScope.run(transaction, body, host.flowIn(transaction));
      if (this.undoneBefore.has(trail)) throw new FlowError(UNDONE_BEFORE, { reason: "workflow_error" });
      transaction.isOpen = false;
      return result;
    } catch (error) {
      transaction.isOpen = false;
      // If the scope around it has been stopped, this is undone with it.
      if (!host.goesOnAfter(error) || failureOf(above)) throw error;
      this.thrown.add(transaction);
      const stopped = this.stop([transaction], error);
      const undoing = host.call(undoRequest(stopped.map(({ index }) => index)), transaction);
      if (isDefect(error)) this.undosOfDefects.set(host.made() - 1, error);
      await undoing;
      for (const call of stopped) host.rejectUnheard(call, error);
      throw error;
    } finally {
      this.open.delete(transaction);
    }
  }

  async race(bodies: Body[], above: Scope): Promise<unknown> {
    const { host } = this;
    const branches: Scope[] = [];
    const { winner, ending } = await new Promise<{ winner: Scope; ending: Promise<unknown> }>((decide) => {
      for (const body of bodies) {
        const branch: Scope = { kind: "branch", trail: above.trail, above, made: host.made(), isOpen: true };
        branches.push(branch);
        const ending = currentScope.run(branch, () => new Promise((resolve) => resolve(body(host.flowIn(branch)))));
        const end = (): void => decide({ winner: branch, ending });
        ending.then(end, end);
      }
    });
    for (const branch of branches) branch.isOpen = false;
    if (!failureOf(above)) this.stopLosers(branches.filter((branch) => branch !== winner));
    return ending;
  }

  private stopLosers(losers: Scope[]): void {
    const error = lostRace();
    // An undo that has begun goes on.
    const stopped = this.stop(losers, error, "undo");
    const transactions = [...this.open].filter((one) => isInside(one, losers)).map(({ trail }) => trail);
    this.host.report({ kind: "stopped", calls: stopped.map(({ index }) => index), transactions });
    for (const call of stopped) this.host.rejectUnheard(call, error);
    listenBriefly();
  }

  /** They can make no further call. Returns their calls that were open. */
  private stop(scopes: Scope[], error: unknown, spared?: Open["kind"]): Open[] {
    const { open } = this.host;
    for (const scope of scopes) scope.failure = { error };
    const stopped = [...open.values()].filter(({ kind, scope }) => kind !== spared && isInside(scope, scopes));
    for (const { index } of stopped) open.delete(index);
    return stopped;
  }
}
