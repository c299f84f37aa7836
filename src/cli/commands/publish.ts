import type { Command } from "commander";
import type { ProjectOptions } from "../../project/project.js";
import { define, globalsOf, print } from "../command.js";
import { withCatalog } from "../options.js";

export function addPublishCommand(program: Command): void {
  withCatalog(
    define(program, "publish", "Make a catalog the current one, even if it is an earlier version.", "publish"),
  ).action(async (options: ProjectOptions, command: Command) => {
    const { publish } = await import("../../worker/publish.js");
    const { redis, namespace } = globalsOf(command);
    print(command, await publish({ ...options, redis, namespace }), ({ version, replaced }) => {
      return replaced === version ? `Version ${version} is current already.` : `Version ${version} is now current.`;
    });
  });
}
