import { fileURLToPath } from "node:url";
import { Ledger } from "../../workers/shop/ledger.js";
import { createWorld } from "../support/world.js";

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** A world whose workers are processes that serve one file of the repository's catalog, by default with its agents. */
export async function createExample(file, project = {}) {
  const world = await createWorld(project);
  // With the repository's own, "invoq" would be the source, which each worker would compile beside the built package.
  const tsconfig = world.write("tsconfig.json", "{}");
  world.env = { EXAMPLE_DATA: world.dir, OUTSIDE_URL: world.outside.url, TSX_TSCONFIG_PATH: tsconfig };
  const options = [
    ["--catalog", pathOf(`../../catalog/${file}`)],
    ["--registry", project.agents ? "catalog/registry.yaml" : pathOf("../../catalog/registry.yaml")],
    ["--handlers", pathOf("handlers.ts")],
  ];
  return {
    world,
    startWorker: () => world.workerProcess(...options.flat()),
    ledger: (name) => new Ledger(name, world.dir).entries(),
  };
}

/** The approval that this run waits for, once it does. */
export async function approvalOf(world, run) {
  const { approvals } = await world.reaches(run, ({ approvals }) => approvals[0]?.status === "pending");
  return approvals[0];
}
