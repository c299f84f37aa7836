// The installed invoq package itself.
import { readFileSync } from "node:fs";
import { z } from "zod";

export const PACKAGE = new URL("../../", import.meta.url);

export const manifest = z
  .object({ version: z.string(), dependencies: z.object({ zod: z.string() }) })
  .parse(JSON.parse(readFileSync(new URL("package.json", PACKAGE), "utf8")));
