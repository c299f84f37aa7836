import type { Command } from "commander";
import type { ProjectOptions } from "../../project/project.js";
import { connection, define, print } from "../command.js";
import { withCatalog } from "../options.js";

export function addPublishCommand(program: Command): void {
  const description = "Make a catalog the current one, even if it is an earlier version.";
  withCatalog(define(program, "publish", description, "publish")).action(async (options: ProjectOptions) => {
    const { publish } = await import("../../worker/publish.js");
    const published = await publish({ ...options, ...connection() });
    print(
      published,
      ({ version, replaced }) => `Version ${version} is ${replaced === version ? "current already" : "now current"}.`,
    );
  });
}
