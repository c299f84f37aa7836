// The parts of a function that can be stopped as one: a transaction, and a branch of a `flow.race`.
import { AsyncLocalStorage } from "node:async_hooks";

export interface Scope {
  kind: "function" | "transaction" | "branch";
  /** The numbers of the transactions around it, and its own if it is one. */
  trail: string;
  above?: Scope;
  /** How many calls had been made when it began. */
  made: number;
  /** A transaction's body has yet to end, or a branch's race to be decided. */
  isOpen: boolean;
  failure?: { error: unknown };
}

const WHOLE_FUNCTION: Scope = { kind: "function", trail: "", made: 0, isOpen: true };

/** It slows every promise of the process on Node 20, so nothing uses it before a transaction or a race does. */
export const currentScope = new AsyncLocalStorage<Scope>();

/** The scope and those around it, innermost first. */
export function around(scope: Scope | undefined): Scope[] {
  return scope ? [scope, ...around(scope.above)] : [];
}

export function failureOf({ failure, above }: Scope): Scope["failure"] {
  return failure ?? (above && failureOf(above));
}

export function transactionOf(scope: Scope | undefined): Scope {
  return around(scope).find(({ kind }) => kind === "transaction") ?? WHOLE_FUNCTION;
}

export function isInside(scope: Scope, others: Scope[]): boolean {
  return around(scope).some((outer) => others.includes(outer));
}

/** @param given That of the `flow` which was called, if it has one. It also serves the scopes inside its own. */
export function scopeOfCall(given: Scope | undefined): Scope {
  const current = currentScope.getStore() ?? WHOLE_FUNCTION;
  return given && !isInside(current, [given]) ? given : current;
}

export function isInRace({ kind, isOpen, above }: Scope): boolean {
  return (kind === "branch" && isOpen) || (above !== undefined && isInRace(above));
}
