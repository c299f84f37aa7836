// The handlers behind catalog/deploy.yaml.
import { defineCapability } from "invoq";
import { z } from "zod";
import { Ledger } from "../shop/ledger.js";
import { Releases, serviceName } from "./releases.js";

const pages = new Ledger("pages");

export default [
  // Stands in for a probe: a version is well unless its name says otherwise.
  defineCapability({
    id: "check-health",
    input: z.object({ service: serviceName }),
    output: z.object({ ok: z.boolean(), version: z.string().nullable() }),
    async run({ service }) {
      const version = await new Releases(service).live();
      return { ok: version !== null && !version.endsWith("-broken"), version };
    },
  }),

  // Idempotent, so that a page whose worker died is sent again. A pager drops the repeat by its key.
  defineCapability({
    id: "send-page",
    mutation: true,
    idempotent: true,
    input: z.object({ text: z.string() }),
    output: z.object({ sent: z.boolean() }),
    async run(page, { idempotencyKey }) {
      await pages.add(idempotencyKey, page);
      return { sent: true };
    },
  }),
];
