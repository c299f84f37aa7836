import { currentCatalog, publishCatalog } from "../operations/admin/catalogs.js";
import { syncTriggers } from "../operations/schedules/triggers.js";
import { readProject, requireValid, type ProjectOptions } from "../project/project.js";
import { RedisStore, type StoreOptions } from "../store/redis/store.js";
import { parse } from "../util/options.js";
import { settingsSchema } from "./settings.js";

export type PublishOptions = StoreOptions & ProjectOptions;

export interface Published {
  version: string;
  /** The version that was current before. */
  replaced: string | null;
  workflows: string[];
}

export async function publish(options: PublishOptions = {}): Promise<Published> {
  // A worker's options will do.
  parse(settingsSchema, options);
  const project = await readProject(options);
  requireValid(project);
  const store = new RedisStore(options, "producer");
  try {
    await store.checkFormat();
    const { version: replaced } = await currentCatalog(store);
    const version = await publishCatalog(store, project.catalog, true);
    await syncTriggers(store);
    return { version, replaced, workflows: project.catalog.workflows.map(({ name }) => name) };
  } finally {
    await store.close();
  }
}
