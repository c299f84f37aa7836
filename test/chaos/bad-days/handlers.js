// Loaded into the workers. Two handlers have a bug, which strikes after the ledger has answered them.
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { remoteHandlers } from "../../support/remote-handlers.js";
import { reconciling } from "../handlers.js";

/** Longer than the default lock duration. */
export const BLOCK_MS = 20_000;

const BUGS = {
  // Unlike a busy loop, it leaves the processor to the other days.
  block: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, BLOCK_MS),
  slip: () => (void Promise.reject(new Error("Nobody awaits this.")), sleep(1000)),
};

/** A worker that takes over is spared, so that it lives to send the undos that the judge counts. */
function isFirstStrike() {
  if (existsSync("struck")) return false;
  writeFileSync("struck", "");
  return true;
}

export function handlersOf(ledgerUrl, capabilities, StepError) {
  // Without `rollbackRetry`, undos are tried as they are by default.
  return remoteHandlers(ledgerUrl, capabilities, StepError).map(({ rollbackRetry, ...handler }) => ({
    ...(handler.id === "transfer" ? reconciling(handler, ledgerUrl, StepError) : handler),
    async run(input, ctx) {
      await handler.run(input, ctx);
      if (BUGS[handler.id] && isFirstStrike()) await BUGS[handler.id]();
    },
  }));
}

export function codeOf([name, { capability, timeout, retry }]) {
  const run = ({ tag }, flow) => flow.step(capability, { tag }, { timeout, retry });
  return { kind: "workflow", id: `${name}-code`, onFail: "rollback", run };
}

export const dunning = {
  kind: "workflow",
  id: "dunning-code",
  onFail: "rollback",
  run: ({ tag }, flow) => flow.step("pay", { tag }).catch(() => flow.step("mail", { tag })),
};

export const list = {
  kind: "workflow",
  id: "list-code",
  run: ({ tag }, flow) =>
    flow.forEach(
      "pay-code",
      [0, 1, 2].map((n) => ({ tag: `${tag}/${n}` })),
      { onError: "continue" },
    ),
};
