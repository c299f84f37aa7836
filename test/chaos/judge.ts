// Holds the ledger against the promises. Each check lists its violations.
import { CAPABILITIES, FAILING, KINDS, LIMIT } from "./project.js";
import { CONCURRENCY } from "./worker.js";

/** The ledger sees neither a claim nor a commit. This allows for them, and for a worker's pause before it reconnects. */
const SLACK_MS = 1000;

/** How far around an effect a violation names its worker's faults. */
const NEAR_MS = 10_000;

const overlaps = (fault, from, to) => from <= fault.to + SLACK_MS && fault.from <= to + SLACK_MS;
const wasHit = ({ pid, sentAt, answeredAt }, faults) =>
  faults.some((fault) => fault.pids.includes(pid) && overlaps(fault, sentAt, answeredAt));
const distinct = (values) => [...new Set(values)].sort();
const effectsOf = ({ entries }) => entries.filter(({ isEffect }) => isEffect);

/** The first ask about each effect. */
export function doubtsOf({ asks }) {
  return asks.filter((ask) => ask === asks.find(({ key }) => key === ask.key));
}

/**
 * The calls that a far end may drop for their key: those of an idempotent effect, and one for each attempt that was
 * still on its way when it was found not to have happened. That one had been sent, or its worker was held by a fault.
 */
export function repeatsOf(account, faults) {
  const effects = effectsOf(account);
  return effects.filter((entry) => {
    const same = effects.filter(({ what, key }) => what === entry.what && key === entry.key);
    if (entry === same[0]) return false;
    if (CAPABILITIES[entry.name]?.idempotent) return true;
    const denials = account.asks.filter(({ key, outcome }) => key === entry.key && outcome === "not_happened");
    const wasOnItsWay = ({ pid, sentAt }) =>
      denials.some(
        ({ at }) =>
          sentAt <= at ||
          faults.some(
            (fault) => fault.pids.includes(pid) && overlaps(fault, at, at) && overlaps(fault, sentAt, sentAt),
          ),
      );
    return same.indexOf(entry) <= Math.min(denials.length, same.filter(wasOnItsWay).length);
  });
}

function withoutRepeats(account, faults) {
  const repeats = repeatsOf(account, faults);
  return { ...account, entries: account.entries.filter((entry) => !repeats.includes(entry)) };
}

/** No fault is a reason to undo. */
export function needlessUndos({ kind, entries }) {
  const isNeeded = ({ what, because }) => KINDS[kind].does.includes(what) && because !== "outcome_unknown";
  const undos = entries.filter((entry) => entry.undoes && !isNeeded(entry));
  return distinct(undos.map(({ undoes, because }) => `${undoes} was undone${because ? ` for ${because}` : ""}`));
}

function unended({ sentAt, runId, result, error }) {
  if (result) return [];
  return [error ?? (runId ? "did not end" : sentAt ? "was never accepted" : "was never sent, as the load was stuck")];
}

function startedTwice(account) {
  const effects = effectsOf(account);
  return effects
    .filter((entry) => entry !== effects.find(({ what }) => what === entry.what))
    .map(({ what }) => `${what} started again`);
}

function unapproved({ entries, approvedAt }) {
  return entries
    .filter(({ name, isGated, sentAt }) => isGated && sentAt < (approvedAt[name] ?? Infinity))
    .map(({ name }) => `${name} ran unapproved`);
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

function unexpected(account) {
  const { kind, entries, result } = account;
  if (!result) return [];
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

function doubtWithoutFault(account, faults) {
  return doubtsOf(account).flatMap(({ what, key, at }) => {
    const sent = effectsOf(account).filter((entry) => entry.key === key && entry.sentAt <= at);
    // One that was claimed but not yet sent left no entry.
    const isExcused =
      sent.length > 0
        ? sent.some((entry) => wasHit(entry, faults))
        : faults.some((fault) => overlaps(fault, account.sentAt, at));
    if (isExcused) return [];
    return [`${what} was asked about, but was in flight at no fault${sent[0] ? faultsAround(sent[0], faults) : ""}`];
  });
}

function faultsAround({ pid, at }, faults) {
  const near = faults.filter(({ pids, from, to }) => pids.includes(pid) && from < at + NEAR_MS && at < to + NEAR_MS);
  return near.map(({ kind, from, to }) => `; its worker had a ${kind} from ${from - at} to ${to - at} ms`).join("");
}

function tooManyDoubts(accounts, faults) {
  const [unknown, most] = [accounts.flatMap(doubtsOf).length, faults.flatMap(({ pids }) => pids).length * CONCURRENCY];
  return unknown > most ? [`${unknown} were asked about, but the workers that were hit could hold ${most}`] : [];
}

function overLimit(accounts) {
  const spans = accounts
    .filter((account) => account.kind === "limited")
    .map(({ tag, entries }) => ({ tag, from: entries.at(0)?.at, to: entries.at(-1)?.answeredAt }));
  return spans
    .filter((span) => spans.filter(({ from, to }) => from <= span.from && span.from < to).length > LIMIT)
    .map(({ tag }) => `${tag} started beside ${LIMIT} others`);
}

/** Only an undo that always fails is for a person. */
function strayAlerts(accounts, messages) {
  const isExpected = ({ run_id }) => accounts.some(({ runId, kind }) => runId === run_id && kind === "stubborn");
  return messages
    .filter((it) => /suspended/.test(it.message) || (it.needs_person && !isExpected(it)))
    .map(({ message }) => message);
}

/** @param messages Those that are open in the inbox. */
export function judge(accounts, faults, messages) {
  const alerts = messages.filter(({ needs_person }) => needs_person);
  const once = accounts.map((account) => withoutRepeats(account, faults));
  const each = (all, check, more?) =>
    all.flatMap((account) => check(account, more).map((text) => `${account.tag} ${account.runId}: ${text}`));
  const every = (check, more?) => each(once, check, more);
  return {
    "every accepted run ended": every(unended),
    "no effect started twice": every(startedTwice),
    "no effect ran unapproved": each(accounts, unapproved),
    "no undo was needless": every(needlessUndos),
    "every effect of a failed run was undone or alerted": every(leftInSilence, alerts),
    "every run ended as it would have without faults": every(unexpected),
    "only effects in flight at a fault were asked about": [
      ...each(accounts, doubtWithoutFault, faults),
      ...tooManyDoubts(accounts, faults),
    ],
    "the inbox had no suspension, and nothing else that a fault had caused": strayAlerts(accounts, messages),
    "no run outlived its erasure": every(({ runsAfterErasure }) => (runsAfterErasure > 0 ? ["is still kept"] : [])),
    "no limit was exceeded": overLimit(once),
  };
}
