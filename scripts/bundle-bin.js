// Opening a few hundred small modules is most of the time that a short command takes, so the bin is one file.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, posix, relative, resolve, sep } from "node:path";
import { build } from "esbuild";

const BIN = "dist/cli/main.js";

/** What a command loads on demand stays in the library's files, and both must throw the same `InvoqError`. */
const shareWithLibrary = {
  name: "share-with-library",
  setup({ onResolve }) {
    onResolve({ filter: /./ }, ({ kind, path, resolveDir }) => {
      const target = resolve(resolveDir, path);
      if (kind !== "dynamic-import" && target !== resolve("dist/errors.js")) return undefined;
      const fromBin = `./${relative(dirname(BIN), target).replaceAll(sep, posix.sep)}`;
      return { path: path.startsWith(".") ? fromBin : path, external: true };
    });
  },
};

function licenceOf(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} has no licence file, so it cannot be bundled.`);
  return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(join(folder, file), "utf8")}`;
}

export async function bundleBin() {
  const { metafile } = await build({
    entryPoints: [BIN],
    outfile: BIN,
    allowOverwrite: true,
    bundle: true,
    platform: "node",
    format: "esm",
    // ioredis is CommonJS, and requires Node's own modules.
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
    plugins: [shareWithLibrary],
    metafile: true,
  });
  const packages = Object.keys(metafile.inputs).flatMap(
    (file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? [],
  );
  writeFileSync(`${BIN}.LICENSES.txt`, [...new Set(packages)].map(licenceOf).join("\n\n"));
}
