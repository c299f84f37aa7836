// The files of the package that have other packages inside them.
import { cpSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join, posix, relative, resolve, sep } from "node:path";
import { build } from "esbuild";

const { dependencies } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"));

const BIN = `#!/usr/bin/env node
// Before the command there can be only options, of which these take a value.
const isCommand = (word, at, words) => !word.startsWith("-") && !["--redis", "--namespace"].includes(words[at - 1]);
const isWorker = process.argv.slice(2).find(isCommand) === "worker";
// A worker's live heap is small, and V8 would let garbage grow to several times that, whatever the container's limit.
if (isWorker && !/heap.growing/.test(process.execArgv.join()))
  (await import("node:v8")).setFlagsFromString("--heap-growing-percent=30");
await import(isWorker ? "./modules.js" : "./bundle.js");
`;

/** Opening a few hundred small modules is most of the time that a short command takes. */
export function bundleBin() {
  // A worker loads the library's own files, so with the bundle it would hold all that twice.
  cpSync("dist/cli/main.js", "dist/cli/bundle.js");
  renameSync("dist/cli/main.js", "dist/cli/modules.js");
  writeFileSync("dist/cli/main.js", BIN);
  // What a command loads on demand stays in the library's files, and both must throw the same `InvoqError`.
  // package.js finds the package by its own place in it.
  const shared = [resolve("dist/errors.js"), resolve("dist/util/package.js")];
  return bundle("dist/cli/bundle.js", ({ kind }, target) => kind === "dynamic-import" || shared.includes(target));
}

/** The part of the MCP SDK that is used is under a tenth of what installing it would cost every producer. */
export function bundleMcp(file) {
  const isOwn = ({ path, resolveDir }) => path.startsWith(".") && resolveDir === resolve(dirname(file));
  const isInstalled = ({ path }) => Object.keys(dependencies).some((name) => `${path}/`.startsWith(`${name}/`));
  return bundle(file, (request, target) => (isOwn(request) ? !/mcp[\w-]*\.js$/.test(target) : isInstalled(request)));
}

async function bundle(file, staysOutside) {
  const setup = ({ onResolve }) =>
    onResolve({ filter: /./ }, (request) => {
      const { kind, path, resolveDir } = request;
      const target = resolve(resolveDir, path);
      if (kind === "entry-point" || !staysOutside(request, target)) return undefined;
      const fromFile = `./${relative(dirname(file), target).replaceAll(sep, posix.sep)}`;
      return { path: path.startsWith(".") ? fromFile : path, external: true };
    });
  const { metafile } = await build({
    entryPoints: [file],
    outfile: file,
    allowOverwrite: true,
    bundle: true,
    platform: "node",
    format: "esm",
    // ioredis is CommonJS, and requires Node's own modules.
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
    plugins: [{ name: "outside", setup }],
    metafile: true,
  });
  const packages = Object.keys(metafile.inputs).flatMap(
    (input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? [],
  );
  writeFileSync(`${file}.LICENSES.txt`, [...new Set(packages)].map(licenceOf).join("\n\n"));
}

function licenceOf(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} has no licence file, so it cannot be bundled.`);
  return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(join(folder, file), "utf8")}`;
}
