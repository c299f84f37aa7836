// The handlers behind catalog/invoices.yaml.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { defineCapability } from "invoq";
import { z } from "zod";

// The address is checked when it is used, so that a bad one fails its own invoice and not the night.
const invoices = z.array(z.object({ number: z.string(), customer: z.string(), email: z.string(), due: z.iso.date() }));
const outcomes = z.array(z.object({ status: z.string(), error: z.object({ message: z.string() }).nullable() }));

/** Stands in for an accounting system. */
async function readUnpaid(): Promise<z.output<typeof invoices>> {
  const path = join(process.env.EXAMPLE_DATA ?? ".invoq/example", "invoices.json");
  return existsSync(path) ? invoices.parse(JSON.parse(await readFile(path, "utf8"))) : [];
}

export default [
  defineCapability({
    id: "list-overdue",
    output: z.object({ invoices }),
    async run() {
      const today = new Date().toISOString().slice(0, 10);
      return { invoices: (await readUnpaid()).filter(({ due }) => due < today) };
    },
  }),

  defineCapability({
    id: "sum-up-reminders",
    input: z.object({ invoices, outcomes }),
    output: z.object({ text: z.string() }),
    run({ invoices, outcomes }) {
      const failures = invoices.flatMap(({ number }, index) => {
        const { status = "not tried", error } = outcomes[index] ?? {};
        return status === "completed" ? [] : [`${number}: ${error?.message ?? status}`];
      });
      const headline = `Sent ${invoices.length - failures.length} of ${invoices.length} reminders.`;
      return { text: [headline, ...failures].join("\n") };
    },
  }),
];
