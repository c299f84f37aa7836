import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { generatedPages } from "../scripts/reference/pages.js";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const proseOf = (page) => read(page).replaceAll(/^```.*?^```/gms, "");

const manual = readdirSync(join(ROOT, "docs"), { recursive: true })
  .filter((name) => name.endsWith(".md"))
  .map((name) => join("docs", name));

const linksOf = (page) => proseOf(page).match(/(?<=\]\(|src=")(?!\w+:)[^)"]+/g) ?? [];

/** As GitHub makes them. */
function anchorsOf(page) {
  const headings = proseOf(page).match(/(?<=^#+ ).*/gm);
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function resolves(page, link) {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
}

test("every relative link in the docs leads to a file, and to a heading that it has", () => {
  const broken = ["README.md", "CHANGELOG.md", ...manual].flatMap((page) =>
    linksOf(page)
      .filter((link) => !resolves(page, link))
      .map((link) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test("the README lists every page", () => {
  expect(linksOf("README.md")).toEqual(expect.arrayContaining(manual));
});

test("the generated pages say what the source says", async () => {
  for (const [path, text] of await generatedPages()) {
    expect(read(path), `${path} is stale: run npm run docs`).toBe(text);
  }
});
