// Holds a bad day's ledger against what is right when no worker has died. Each check lists its violations.

const attemptsOf = ({ entries }) => entries.filter(({ undoes }) => !undoes);

/** Only a call that the outside world itself failed leaves anything in doubt. */
function needlessUndos({ entries }) {
  const undone = entries.flatMap(({ undoes }, at) => {
    const attempt = entries.slice(0, at).findLast(({ what }) => what === undoes);
    return undoes && !attempt?.failed ? [attempt ?? undoes] : [];
  });
  return [...new Set(undone)].map((attempt) =>
    attempt.what ? `${attempt.what} was undone, though it had not failed` : `${attempt} was undone, but never sent`,
  );
}

function wrongEnd({ result, ends }) {
  if (!result) return ["was not seen to end"];
  return result.status === ends ? [] : [`${result.status}, not ${ends}: ${result.error?.message}`];
}

function notOnce(account) {
  const done = attemptsOf(account).filter(({ failed }) => !failed);
  if (done.length === 0) return account.result?.status === "completed" ? ["was done 0 times"] : [];
  const times = Math.max(...done.map(({ what }) => done.filter((other) => other.what === what).length));
  return times > 1 ? [`was done ${times} times`] : [];
}

/** A failed call may have acted, so its undo must succeed before the next attempt, and by the end of the day. */
function leftInDoubt(account) {
  const sequence = account.entries.filter(({ undoes, failed }) => !(undoes && failed));
  return sequence
    .filter(
      ({ what, isEffect, failed }, at) =>
        isEffect && failed && !sequence.slice(at + 1).find((next) => [next.what, next.undoes].includes(what))?.undoes,
    )
    .map(({ what }) => `${what} failed, and was not undone`);
}

export const NEEDLESS = "no undo was needless";

export function judge(accounts) {
  const every = (check) => accounts.flatMap((account) => check(account).map((text) => `${account.tag}: ${text}`));
  return {
    [NEEDLESS]: every(needlessUndos),
    "every run ended as it should": every(wrongEnd),
    "every step was done once": every(notOnce),
    "every effect that failed was undone": every(leftInDoubt),
  };
}
