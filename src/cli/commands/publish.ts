import type { Command } from "commander";
import type { ProjectOptions } from "../../project/project.js";
import { connection, define, print } from "../command.js";
import { catalogFlags } from "../options.js";

export function addPublishCommand(program: Command): void {
  define(program, "publish", "Make a catalog the current one, even if it is an earlier version.")
    .examples("publish")
    .with(catalogFlags)
    .action(async (options: ProjectOptions) => {
      const { publish } = await import("../../worker/publish.js");
      const published = await publish({ ...options, ...connection() });
      const { version, replaced } = published;
      print(published, () => `Version ${version} is ${replaced === version ? "current already" : "now current"}.`);
    });
}
