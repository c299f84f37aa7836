// `invoq/testing`: a project's workflows in memory, on the real engine, with a clock that the test moves.
import { z } from "zod";
import { projectOptions, readProject, requireValid, type ProjectOptions } from "../project/project.js";
import { CatalogVersion } from "../run/catalog.js";
import { versionOf } from "../store/admin/catalogs.js";
import { Memory } from "../store/memory/store.js";
import { optionsOf, parse } from "../util/options.js";
import { kitOf, type TestClock, type TestKit } from "./kit.js";
import { castVotes, checkSteps, scriptAgents, scripts, type AgentScript, type ApprovalScript } from "./scripts.js";
import { Simulation } from "./simulation.js";

export type { AgentScript, ApprovalScript, TestClock, TestKit };

export interface TestKitOptions extends ProjectOptions {
  /** By id. An agent without a script refuses every call, unless its protocol is `function`. */
  agents?: Record<string, AgentScript> | undefined;
  /** By the step's `store_as`. A step without a script waits, for `approvals.approve` or `reject`. */
  approvals?: Record<string, ApprovalScript> | undefined;
  /** Where the clock starts. Default: the present. */
  now?: Date | undefined;
  /** As for a worker. */
  maxParallel?: number | undefined;
}

const kitOptions = optionsOf({
  ...scripts,
  now: z.date().default(() => new Date()),
  maxParallel: z.int().min(1).nullable().default(null),
  ...projectOptions,
});

/** Checks the project as a worker would. It opens no connection, so there is nothing to close. */
export async function createTestKit(options: TestKitOptions = {}): Promise<TestKit> {
  const { agents, approvals, now, maxParallel } = parse(kitOptions, options);
  const project = await readProject(options);
  requireValid(project);
  checkSteps(project.catalog.workflows, approvals);
  const catalogVersion = new CatalogVersion(versionOf(project.catalog), project.catalog);
  await catalogVersion.program.prepare();

  const memory = new Memory(catalogVersion, now.getTime());
  const cast = { handlers: project.handlers, agents: scriptAgents(project.agents, agents) };
  return kitOf(memory, new Simulation(memory, cast, (ctx) => castVotes(memory, approvals, ctx), maxParallel));
}
