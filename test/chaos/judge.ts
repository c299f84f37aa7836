// Holds the ledger against the promises. Each check lists its violations.
import { CAPABILITIES, FAILING, GATED, KINDS, LIMIT } from "./project.js";
import { CONCURRENCY } from "./worker.js";

/** The ledger sees neither a claim nor a commit. This allows for them, and for a worker's pause before it reconnects. */
const SLACK_MS = 1000;

/** How far around an effect a violation names its worker's faults. */
const NEAR_MS = 10_000;

const overlaps = (fault, from, to) => from <= fault.to + SLACK_MS && fault.from <= to + SLACK_MS;
const wasHit = ({ pid, at, answeredAt }, faults) =>
  faults.some((fault) => fault.pids.includes(pid) && overlaps(fault, at, answeredAt));
const distinct = (values) => [...new Set(values)].sort();
const effectsOf = ({ entries }) => entries.filter(({ isEffect }) => isEffect);

/** The effects whose undo was told that their outcome is unknown. */
export function unknownsOf({ entries }) {
  return distinct(entries.filter(({ because }) => because === "outcome_unknown").map(({ undoes }) => undoes));
}

/** Being open during a fault is no excuse: one of the run's own effects must have been caught in it, and have failed. */
export function isTouched(account, faults) {
  const failed = ({ what }) => account.entries.some(({ undoes, because }) => undoes === what && because);
  return unknownsOf(account).length > 0 || effectsOf(account).some((entry) => failed(entry) && wasHit(entry, faults));
}

function unended({ sentAt, runId, result, error }) {
  if (result) return [];
  return [error ?? (runId ? "did not end" : sentAt ? "was never accepted" : "was never sent, as the load was stuck")];
}

function startedTwice(account) {
  const effects = effectsOf(account);
  const repeats = (entry, first) =>
    first !== entry && !(CAPABILITIES[entry.name]?.idempotent && entry.key === first.key);
  return effects
    .filter((entry) =>
      repeats(
        entry,
        effects.find(({ what }) => what === entry.what),
      ),
    )
    .map(({ what }) => `${what} started again`);
}

function unapproved({ entries, approvedAt = Infinity }) {
  return entries.filter(({ name, at }) => name === GATED && at < approvedAt).map(() => `${GATED} ran unapproved`);
}

function leftInSilence(account, alerts) {
  const { entries, result, runId } = account;
  if (!result || result.status === "completed") return [];
  // To its run, all that a list's items do is the effect of the step 'item'.
  const isNamed = ({ name, what }) =>
    alerts.some(({ run_id, message }) => run_id === runId && message.includes(`${what === name ? name : "item"}'`));
  const isUndone = (effect) =>
    entries
      .slice(entries.indexOf(effect))
      .some(({ name, undoes }) => undoes === effect.what && !FAILING.includes(name));
  return effectsOf(account)
    .filter((effect) => !effect.refused && !isUndone(effect) && !isNamed(effect))
    .map(({ what }) => `${what} stands, and nobody was told`);
}

/** A run that completed must have done all its work, whatever it went through. */
function unexpected(account, faults) {
  const { kind, entries, result } = account;
  // A list that goes on from failed items completes though a fault has failed one.
  const mayLack = result?.status !== "completed" || KINDS[kind].isRetried;
  if (!result || (mayLack && isTouched(account, faults))) return [];
  const does = KINDS[kind].does.slice(0, account.isErasedFirst ? -1 : undefined);
  const done = entries.filter(({ isEffect, undoes }) => isEffect || undoes).map(({ what }) => what);
  // Items, and the members of a parallel group, have no order among themselves.
  const inOrder = (all) =>
    ["parallel", "coded"].includes(kind)
      ? "any order"
      : [...new Set(all.map((what) => what.split("/")[0]))].join(" then ");
  const describe = (status, all) => `${status} [${distinct(all)}], ${inOrder(all)}`;
  const [found, wanted] = [describe(result.status, done), describe(KINDS[kind].ends, does)];
  return found === wanted ? [] : [`${found}, not ${wanted}: ${result.error?.message}`];
}

function unknownWithoutFault(account, faults) {
  const { entries, sentAt } = account;
  return unknownsOf(account).flatMap((effect) => {
    const undo = entries.find(({ undoes }) => undoes === effect);
    const sent = entries.find(({ what, at }) => what === effect && at <= undo.at);
    // One that was claimed but not yet sent left no entry.
    if (sent ? wasHit(sent, faults) : faults.some((fault) => overlaps(fault, sentAt, undo.at))) return [];
    return [`${effect} is outcome_unknown, but was in flight at no fault${sent ? faultsAround(sent, faults) : ""}`];
  });
}

function faultsAround({ pid, at }, faults) {
  const near = faults.filter(({ pids, from, to }) => pids.includes(pid) && from < at + NEAR_MS && at < to + NEAR_MS);
  return near.map(({ kind, from, to }) => `; its worker had a ${kind} from ${from - at} to ${to - at} ms`).join("");
}

function tooManyUnknown(accounts, faults) {
  const [unknown, most] = [
    accounts.flatMap(unknownsOf).length,
    faults.flatMap(({ pids }) => pids).length * CONCURRENCY,
  ];
  return unknown > most ? [`${unknown} are outcome_unknown, but the workers that were hit could hold ${most}`] : [];
}

/** Only completed runs count: a worker that wakes from a pause may act for a failed run that has given up its slot. */
function overLimit(accounts) {
  const spans = accounts
    .filter((account) => account.kind === "limited" && account.result?.status === "completed")
    .map(({ tag, entries }) => ({ tag, from: entries.at(0)?.at, to: entries.at(-1)?.answeredAt }));
  return spans
    .filter((span) => spans.filter(({ from, to }) => from <= span.from && span.from < to).length > LIMIT)
    .map(({ tag }) => `${tag} started beside ${LIMIT} others`);
}

/** @param alerts Those that need a person. */
export function judge(accounts, faults, alerts) {
  const every = (check, more?) =>
    accounts.flatMap((account) => check(account, more).map((text) => `${account.tag} ${account.runId}: ${text}`));
  return {
    "every accepted run ended": every(unended),
    "no effect started twice": every(startedTwice),
    "no effect ran unapproved": every(unapproved),
    "every effect of a failed run was undone or alerted": every(leftInSilence, alerts),
    "runs that no fault touched reached their expected outcome": every(unexpected, faults),
    "outcome_unknown only for effects in flight at a fault": [
      ...every(unknownWithoutFault, faults),
      ...tooManyUnknown(accounts, faults),
    ],
    "no run outlived its erasure": every(({ runsAfterErasure }) => (runsAfterErasure > 0 ? ["is still kept"] : [])),
    "no limit was exceeded": overLimit(accounts),
  };
}
