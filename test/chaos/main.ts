// npm run chaos -- [--full] [--seed N] [--runs N] [--worker-kills N] [--redis-kills N]
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { planOf } from "./plan.js";
import { playRound } from "./round.js";

const SHORT = { runs: 300, "worker-kills": 4, "redis-kills": 1 };
const FULL = { runs: 10_000, "worker-kills": 100, "redis-kills": 10 };
const SHOWN = 10;

function readOptions() {
  const numbers = Object.fromEntries(["seed", ...Object.keys(SHORT)].map((name) => [name, { type: "string" }]));
  const { full, ...given } = parseArgs({ options: { full: { type: "boolean" }, ...numbers } }).values;
  const options = { seed: randomInt(1e9), ...(full ? FULL : SHORT) };
  for (const [name, text] of Object.entries(given)) {
    const least = name === "runs" ? 1 : 0;
    if (!/^\d+$/.test(text) || Number(text) < least) throw new Error(`--${name} takes a whole number from ${least} up`);
    options[name] = Number(text);
  }
  return options;
}

function quit(code, message) {
  console.log(message);
  process.exit(code);
}

let options;
try {
  options = readOptions();
} catch (error) {
  quit(2, `chaos: ${error.message}`);
}
const { seed, runs, "worker-kills": workerKills, "redis-kills": redisKills } = options;
const command = `npm run chaos -- --seed ${seed} --runs ${runs} --worker-kills ${workerKills} --redis-kills ${redisKills}`;
const fail = (why) => quit(1, `FAILED: ${why}\nThe same load and faults again: ${command}`);
console.log(command);

// Every way out is process.exit, whose hooks end the workers. Redis is tethered to this process.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => fail(`interrupted by ${signal}`));
process.on("uncaughtException", (error) => fail(error.stack));
const limitMs = 180_000 + runs * 200 + (workerKills + redisKills) * 10_000;
setTimeout(() => fail(`the round took more than ${limitMs / 1000} s`), limitMs);

const { summary, verdicts } = await playRound(planOf({ seed, runs, workerKills, redisKills }));
console.log(summary);
for (const [check, violations] of Object.entries(verdicts)) {
  console.log(violations.length === 0 ? `ok    ${check}` : `FAIL  ${check} (${violations.length})`);
  for (const violation of violations.slice(0, SHOWN)) console.log(`        ${violation}`);
}
const count = Object.values(verdicts).flat().length;
if (count > 0) fail(`${count} violations with seed ${seed}`);
quit(0, `Passed with seed ${seed} in ${Math.round(process.uptime())} s.`);
