// The producer and the approver. Both try again through an outage, as the docs tell them to.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/until.js";
import { start } from "./project.js";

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
  account.result = await throughOutages(async () => (await client.runs.handle(account.runId)).result());
}

async function decide(client, ledger) {
  for (const { approval_id, run_id, digest } of await client.approvals.list()) {
    const account = ledger.account((await client.runs.show(run_id)).id);
    const approves = account.kind !== "rejected";
    if (approves) account.approvedAt ??= Date.now();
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
