import { readFileSync } from "node:fs";
import { format } from "oxfmt";
import { codesPage } from "./codes.js";
import { commandsPage } from "./commands.js";
import { routesPage } from "./routes.js";

const PAGES = { "commands.md": commandsPage, "routes.md": routesPage, "validator.md": codesPage };
const NOTICE = "<!-- Written by `npm run docs`. Change the source, and run that again. -->";

/** Each page's path from the repository's root, with the text that it should have. */
export async function generatedPages(): Promise<Map<string, string>> {
  const style = JSON.parse(readFileSync(new URL("../../.oxfmtrc.json", import.meta.url), "utf8"));
  const pages = new Map<string, string>();
  for (const [name, blocksOf] of Object.entries(PAGES)) {
    const { code } = await format(name, [NOTICE, ...(await blocksOf())].join("\n\n"), style);
    pages.set(`docs/reference/${name}`, code);
  }
  return pages;
}
