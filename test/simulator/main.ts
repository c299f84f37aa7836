// npm run simulate -- [--seed N] [--seeds COUNT] [--history] [--keep-going]
import { parseArgs } from "node:util";
import { explain, simulate } from "./simulate.js";

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: String(Date.now() % 1e9) },
    seeds: { type: "string", default: "10" },
    history: { type: "boolean" },
    "keep-going": { type: "boolean" },
  },
});

const [first, count] = [Number(values.seed), Number(values.seeds)];
if (!Number.isInteger(first) || !(count > 0)) throw new Error("--seed and --seeds take whole numbers");
const totals = { seeds: 0, runs: 0, effects: 0, undos: 0, faults: 0, failed: 0 };
const report = () =>
  console.log(
    Object.entries(totals)
      .map(([name, total]) => `${total} ${name}`)
      .join(", "),
  );

for (let seed = first; seed < first + count; seed++) {
  const ledger = await simulate(seed);
  totals.seeds++;
  for (const [name, counted] of Object.entries(ledger.counts)) totals[name] += counted;
  if (values.history) console.log(ledger.history.map(({ line }) => line).join("\n"));
  if (totals.seeds % 100 === 0) report();
  if (ledger.violations.length === 0) continue;
  totals.failed++;
  process.exitCode = 1;
  const explanation = explain(seed, ledger);
  console.log(values["keep-going"] ? explanation.slice(explanation.lastIndexOf("Seed ")) : explanation);
  if (!values["keep-going"]) break;
}
report();
