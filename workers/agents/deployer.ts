// A cli agent that puts a version of a service live, and takes it back on rollback: deployer.ts release|withdraw
import { json } from "node:stream/consumers";
import { z } from "zod";
import { Releases, serviceName } from "../deploy/releases.js";

const BUILD = /^\d+\.\d+\.\d+(-\w+)?$/;

const requestSchema = z.object({
  call_id: z.string(),
  input: z.object({ service: serviceName, version: z.string() }),
});

const verb = z.enum(["release", "withdraw"]).parse(process.argv[2]);
const { call_id, input } = requestSchema.parse(await json(process.stdin));
const releases = new Releases(input.service);

if (verb === "withdraw") {
  // By call rather than by output, so that it also works when no reply came, and is safe to repeat.
  await releases.withdraw(call_id);
  console.log(JSON.stringify({ live: await releases.live() }));
} else if (BUILD.test(input.version)) {
  await releases.add(call_id, input.version);
  console.log(JSON.stringify({ live: input.version, side_effects: [{ released: input }] }));
} else {
  console.error(`there is no build ${input.version}; name one like 1.4.0`);
  process.exitCode = 1;
}
