import { join } from "node:path";
import { createTestKit } from "invoq/testing";
import { createWorld } from "./world.js";

/** The test kit on a project as for `createWorld`. `seconds` is how far its clock has moved. */
export async function kitOf(project, options = {}) {
  const world = await createWorld(project);
  const now = new Date("2030-01-01T00:00:00Z");
  const kit = await createTestKit({ catalog: join(world.dir, "catalog"), handlers: project.handlers, now, ...options });
  const result = async (workflow = "w", ...rest) => (await kit.invoke(workflow, ...rest)).result();
  return { kit, result, seconds: () => (kit.clock.now() - now) / 1000 };
}
