// The producer, the approver and the operator. They try again through an outage, as the docs tell them to.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/until.js";
import { KINDS, start } from "./project.js";

const OPEN_RUNS = 40;
/** When no run has ended for this long, those still open are judged to be stuck. */
const STUCK_MS = 45_000;

export async function throughOutages(action) {
  for (;;) {
    try {
      return await action();
    } catch (error) {
      if (error.code !== "unavailable") throw error;
      await sleep(100);
    }
  }
}

async function follow(client, account) {
  account.sentAt = Date.now();
  account.runId = (await throughOutages(() => start(client, account))).run_id;
  const resultOf = (id) => throughOutages(async () => (await client.runs.handle(id)).result());
  const result = await resultOf(account.runId);
  const isToRepair = KINDS[account.kind].isRetried && result.status === "completed";
  account.result = isToRepair ? await repair(client, account, result, resultOf) : result;
}

/** Mends the item that has failed and retries its list. For one kind, the customer is being erased at that very moment. */
async function repair(client, account, first, resultOf) {
  const refusal = (error) => (["conflict", "not_found"].includes(error.code) ? null : Promise.reject(error));
  const tags = { tag: account.tag };
  const erase = async () => (await throughOutages(() => client.runs.erase({ tags }))).refused.length === 0;
  const { failed } = first.result.checked.result;
  if (failed !== 1) throw new Error(`had ${failed} failed items, not 1`);
  account.isMended = true;
  const [retry, isErased] = await Promise.all([
    sleep(account.workMs / 5).then(() => throughOutages(() => client.runs.retry(first.run_id)).catch(refusal)),
    KINDS[account.kind].isErased && erase(),
  ]);
  if (isErased) account.runsAfterErasure = await throughOutages(() => client.runs.count({ tags }));
  // A retry that has ended may be erased too.
  const result = retry && (await resultOf(retry.run_id).catch(refusal));
  if (result) account.runId = result.run_id;
  else if (!isErased) throw new Error("was neither retried nor erased");
  account.isErasedFirst = !retry;
  return result ?? first;
}

async function decide(client, ledger) {
  for (const { approval_id, run_id, capability, digest } of await client.approvals.list()) {
    const account = ledger.account((await client.runs.show(run_id)).id);
    const approves = account.kind !== "rejected";
    if (approves) account.approvedAt[capability] ??= Date.now();
    await client.approvals[approves ? "approve" : "reject"](approval_id, { as: "dana", digest }).catch((error) => {
      // A vote whose answer was lost may have counted.
      if (error.code !== "conflict") throw error;
    });
  }
}

/** Resolves when every run has ended, or nothing moves any more. */
export async function runLoad({ client, ledger }, faults) {
  let [open, movedAt, over] = [0, Date.now(), false];
  const isStuck = () => Date.now() - movedAt > STUCK_MS;
  const fewerThan = (count) => until(() => open < count || isStuck(), "runs to end", Infinity);
  const approver = (async () => {
    for (; !over; await sleep(200)) await throughOutages(() => decide(client, ledger));
  })();

  for (const [n, account] of ledger.all.entries()) {
    await fewerThan(OPEN_RUNS);
    if (isStuck()) break;
    open++;
    void follow(client, account)
      .catch((error) => (account.error = error.message))
      .then(() => (open--, (movedAt = Date.now())));
    for (const fault of account.faults) await faults.strike(fault);
    if ((n + 1) % 1000 === 0) console.log(`${n + 1} runs and ${faults.log.length} faults so far`);
  }
  await faults.healed();
  await fewerThan(1);
  over = true;
  await approver;
}
