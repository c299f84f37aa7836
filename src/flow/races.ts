// Finds the calls that have lost a `Promise.race` or a `Promise.any`, and that nothing else awaits.
import { onAwait, type Pending } from "./pending.js";
import { around, type Scope } from "./scopes.js";

export interface Racing {
  index: number;
  /** How many outcomes the function had been told. */
  after: number;
  promise: Pending;
}

interface Entrant {
  promise: Promise<unknown>;
  isSettled: boolean;
  /** Something beside the race has awaited it since. A call counts its listeners itself. */
  isWanted: boolean;
}

interface Race {
  entrants: Entrant[];
  /** How many calls had been made. */
  made: number;
  isDecided: boolean;
}

/** Entrants that have lost, and the calls that they wait for or, unless `isSure`, may wait for. */
interface Losers {
  entrants: Entrant[];
  calls: Racing[];
  isSure: boolean;
  /** Calls that nothing awaited yet. A helper may have made them, to await them later. */
  unawaited: Racing[];
}

export class Races {
  private races: Race[] = [];
  private losers: Losers[] = [];

  constructor(
    private readonly open: ReadonlyMap<number, Racing>,
    private readonly isMoving: () => boolean,
  ) {}

  get isEmpty(): boolean {
    return this.races.length + this.losers.length === 0;
  }

  /** The calls of the races that are not decided yet. */
  get raced(): Racing[] {
    const calls = this.races.flatMap(({ entrants }) => entrants.filter(isLeft).map((one) => this.callOf(one)));
    return calls.every((call) => call !== undefined) ? calls : [...this.open.values()];
  }

  get lost(): Racing[] {
    const claims = this.claims();
    const left = [...this.open.values()].filter((call) => waitersOf(call) < call.promise.waiters.length);
    return [...new Set([...claims.keys(), ...left])].filter((call) => (claims.get(call) ?? 0) >= waitersOf(call));
  }

  /** Those of which nobody can tell whether they have lost. */
  get unsure(): Racing[] {
    return this.losers.flatMap(({ calls, isSure, unawaited }) => [...(isSure ? [] : calls), ...unawaited]);
  }

  add(given: unknown[], kind: "race" | "any", made: number): void {
    const promises = given.filter((one): one is Promise<unknown> => one instanceof Promise);
    const race: Race = { entrants: [], made, isDecided: promises.length < given.length };
    this.races.push(race);
    for (const promise of promises) {
      const entrant = { promise, isSettled: false, isWanted: false };
      const settle = (wins: boolean): void => {
        entrant.isSettled = true;
        race.isDecided ||= wins;
        // It was the race of other code that ran at the same moment, such as a handler.
        if (!this.isMoving()) this.races = this.races.filter((other) => other !== race);
      };
      race.entrants.push(entrant);
      void Promise.prototype.then.call(
        promise,
        () => settle(true),
        () => settle(kind === "race"),
      );
      if (!("listeners" in promise)) onAwait(promise, () => (entrant.isWanted = true));
    }
  }

  /** After each move. @param told The call whose outcome began it. */
  review(seen: number, told: Racing | undefined): void {
    const open = [...this.open.values()];
    const isOpen = ({ index }: Racing): boolean => this.open.has(index);
    const isToldLost = told !== undefined && this.lost.includes(told);
    for (const losers of this.losers) {
      const goesOn = told !== undefined && losers.calls.includes(told) && (isToldLost || !losers.isSure);
      const next = goesOn ? open.filter(({ after }) => after === seen) : [];
      losers.calls = [...losers.calls.filter(isOpen), ...next];
      losers.unawaited = losers.unawaited.filter(isOpen);
      // Which of the calls are those of the entrant that is awaited again?
      if (losers.entrants.some(({ isWanted }) => isWanted)) losers.isSure = false;
      losers.entrants = losers.entrants.filter(isLeft);
    }
    this.losers = this.losers.filter(
      ({ entrants, calls, unawaited }) => entrants.length > 0 && calls.length + unawaited.length > 0,
    );

    const decided = this.races.filter(({ isDecided }) => isDecided);
    this.races = this.races.filter(({ isDecided, entrants }) => !isDecided && entrants.some((one) => !one.isSettled));
    for (const { entrants, made } of decided) {
      const earlier = open.filter(({ after, index }) => after < seen || index < made);
      this.addLosers(entrants.filter(isLeft), earlier);
    }
  }

  private addLosers(entrants: Entrant[], earlier: Racing[]): void {
    const helpers = [];
    for (const entrant of entrants) {
      const call = this.callOf(entrant);
      if (call) this.losers.push({ entrants: [entrant], calls: [call], isSure: true, unawaited: [] });
      else helpers.push(entrant);
    }
    if (helpers.length === 0) return;
    // Each async helper waits for some call. If there are no more of those than helpers, all are theirs.
    const claims = this.claims();
    const calls = earlier.filter((call) => waitersOf(call) > (claims.get(call) ?? 0));
    const unawaited = earlier.filter(({ promise }) => promise.waiters.length === 0);
    this.losers.push({ entrants: helpers, calls, isSure: calls.length <= helpers.length, unawaited });
  }

  /** By call: how many of its listeners have lost. */
  private claims(): Map<Racing, number> {
    const claims = new Map<Racing, number>();
    for (const { calls, isSure } of this.losers)
      for (const call of isSure ? calls : []) claims.set(call, (claims.get(call) ?? 0) + 1);
    return claims;
  }

  /** If the entrant is an open call, or what that call's `then` has returned. */
  private callOf({ promise }: Entrant): Racing | undefined {
    for (const call of this.open.values())
      if (call.promise === promise || call.promise.listeners.includes(promise)) return call;
    return undefined;
  }
}

/** Without the branches that have lost a `flow.race`, if the call was made before they began. Their own calls are stopped. */
function waitersOf({ index, promise }: Racing): number {
  const hasLeft = ({ kind, made, failure }: Scope): boolean => kind === "branch" && index < made && Boolean(failure);
  return promise.waiters.filter((scope) => !around(scope).some(hasLeft)).length;
}

function isLeft({ isSettled, isWanted }: Entrant): boolean {
  return !isSettled && !isWanted;
}
