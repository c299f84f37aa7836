// A cli agent that writes its task to a file, and deletes the file on rollback: scribe.ts write|erase FOLDER
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { z } from "zod";

const argsSchema = z.tuple([z.enum(["write", "erase"]), z.string()]);
const requestSchema = z.object({
  call_id: z.string(),
  task: z.string(),
  input: z.object({ fail: z.boolean() }).catch({ fail: false }),
});

const [verb, folder] = argsSchema.parse(process.argv.slice(2));
const { call_id, task, input } = requestSchema.parse(await json(process.stdin));

// Named after the call, so that a rollback finds it even if no reply came. Encoded, so that it stays in the folder.
const file = `${encodeURIComponent(call_id)}.txt`;

if (verb === "erase") {
  await rm(join(folder, file), { force: true });
  console.log(JSON.stringify({ erased: file }));
} else {
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, file), `${task}\n`, { flag: "wx" });
  const outcome = input.fail ? { error: "asked to fail after writing" } : { file };
  console.log(JSON.stringify({ ...outcome, side_effects: [{ wrote: file }] }));
  if (input.fail) process.exitCode = 1;
}
