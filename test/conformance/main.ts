// npm run conformance -- DIR
import { languageCases } from "./language.js";
import { runtimeCases } from "./runtime.js";
import { servedCases } from "./served.js";
import { resolve } from "node:path";

if (!process.argv[2]) {
  console.error("Name a folder of the standard's cases: npm run conformance -- DIR");
  process.exit(2);
}
// npm runs scripts from the package's root, and says where the user was.
const dir = resolve(process.env.INIT_CWD ?? ".", process.argv[2]);
const cases = [...runtimeCases(dir), ...(await languageCases(dir)), ...servedCases(dir)];
let failed = 0;
for (const { name, run } of cases) {
  try {
    await run();
  } catch (error) {
    failed++;
    console.log(`FAIL ${name}: ${error.message}`);
  }
}
if (cases.length === 0) console.log(`No cases found in ${dir}`);
console.log(`${cases.length - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 || cases.length === 0 ? 1 : 0;
