import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import tseslint from "typescript-eslint";

const pureLayers = ["host", "engine", "language"];

/** The folders of src/ that each layer may import. Files directly in src/ are open to all of them. */
const mayImport = {
  cli: ["server", "local-redis", "client", "runtime", "store", "agents", ...pureLayers],
  testing: ["client", "runtime", "store", "agents", ...pureLayers],
  server: ["client", "store", ...pureLayers],
  client: ["store", ...pureLayers],
  runtime: ["store", "agents", ...pureLayers],
  store: pureLayers,
  agents: pureLayers,
  host: ["engine", "language"],
  engine: ["language"],
  language: [],
};

function restrictImports(layer, patterns) {
  return { files: [`src/${layer}/**`], rules: { "no-restricted-imports": ["error", { patterns }] } };
}

function layerRules([layer, allowed]) {
  const forbidden = [...Object.keys(mayImport), "local-redis"].filter((other) => ![layer, ...allowed].includes(other));
  const upwards = {
    regex: `^invoq$|^(\\.\\./)+(${forbidden.join("|")})/`,
    message: `Layers that ${layer} may import: ${allowed.join(", ") || "none"}.`,
  };
  const redis = { regex: "^(ioredis|bullmq)(/|$)", message: `The ${layer} layer is pure: it knows nothing of Redis.` };
  return restrictImports(layer, pureLayers.includes(layer) ? [upwards, redis] : [upwards]);
}

const nodeGlobals = Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, "readonly"]));
const browserGlobals = Object.fromEntries(
  ["document", "history", "location", "sessionStorage", "window", "Element"].map((name) => [name, "readonly"]),
);

export default defineConfig(
  globalIgnores(["dist/", "coverage/", ".agent/", ".invoq/"]),
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: nodeGlobals } },
  { files: ["src/server/console/*.js"], languageOptions: { globals: browserGlobals } },
  {
    files: ["src/**/*.ts", "workers/**/*.ts", "templates/**/*.ts"],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/consistent-type-assertions": ["error", { assertionStyle: "never" }],
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-confusing-void-expression": [
        "error",
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      "@typescript-eslint/restrict-template-expressions": [
        "error",
        { allowNumber: true, allowAny: false, allowBoolean: false, allowNullish: false, allowRegExp: false },
      ],
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { rules: { "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }] } },
  Object.entries(mayImport).map(layerRules),
  restrictImports("local-redis", [
    { regex: "^(?!node:|\\./|ioredis$)", message: "local-redis stands alone: Node's built-ins and ioredis only." },
  ]),
);
