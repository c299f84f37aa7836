import { readProject, requireValid, type Project, type ProjectOptions } from "../project/project.js";
import { RedisStore, type StoreOptions } from "../store/redis/store.js";
import { callable, parse } from "../util/options.js";
import { settingsSchema } from "../worker/settings.js";
import { checkRuns, type RunsCheck } from "./check.js";

export interface ValidateRunsOptions extends StoreOptions, ProjectOptions {
  onProgress?: ((soFar: RunsCheck) => void) | undefined;
}

export async function validateRuns(options: ValidateRunsOptions = {}): Promise<RunsCheck> {
  // A worker's options will do.
  parse(settingsSchema.extend({ onProgress: callable.optional() }), options);
  const project = await readProject(options);
  requireValid(project);
  return validateRunsOn(project, options);
}

export async function validateRunsOn(project: Project, options: ValidateRunsOptions): Promise<RunsCheck> {
  const store = new RedisStore(options, "producer");
  try {
    return await checkRuns(store, project, options.onProgress);
  } finally {
    await store.close();
  }
}
