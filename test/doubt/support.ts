import { defineWorkflow } from "invoq";
import { createTestKit } from "invoq/testing";
import { join } from "node:path";
import { createWorld } from "../support/world.js";

export const ROLLBACK = { onFail: "rollback" };
export const code = (run, members = {}) => defineWorkflow({ id: "w", run, ...ROLLBACK, ...members });
export const broken = () => Object.assign(new Error("socket hang up"), { code: "ECONNRESET" });

/** Handlers that log what they do. `pay` and `ship` can be undone. `changes` has, by id, what differs from that. */
export function handlersOf(log, changes = {}) {
  const logged =
    (id, run = () => ({})) =>
    (input, ctx) => (log.push(id), run(input, ctx));
  const undoable = (id) => ({ compensate: () => void log.push(`undo ${id}`) });
  const all = { look: {}, pay: undoable("pay"), ship: undoable("ship"), mail: { mutation: true } };
  return Object.entries(all).map(([id, own]) => ({ id, ...own, ...changes[id], run: logged(id, changes[id]?.run) }));
}

const viewsOf = (invoq) => ({
  alerts: async () => (await invoq.inbox.list()).map(({ message }) => message),
  resume: async ({ run_id }, options) => {
    await invoq.runs.resume(run_id, { as: "dana", ...options });
    return (await invoq.runs.handle(run_id)).settled();
  },
  cancel: async ({ run_id }) => {
    await invoq.runs.cancel(run_id, { as: "dana" });
    return (await invoq.runs.handle(run_id)).result();
  },
  settled: async (input, options) => (await invoq.invoke("w", input, options)).settled(),
});

/** `workflows` are definitions, or YAML as for `catalogOf`. */
function projectOf(log, workflows, changes) {
  const isCode = Array.isArray(workflows) || "run" in workflows;
  return {
    workflows: isCode ? {} : workflows,
    handlers: [...handlersOf(log, changes), ...(isCode ? [workflows].flat() : [])],
  };
}

let clock;
/** On the clock of the latest kit. */
export const sleepOnKit = (time) => clock.sleep(time);

export async function onKit(workflows, changes = {}) {
  const log = [];
  const project = projectOf(log, workflows, changes);
  const { dir } = await createWorld(project);
  const kit = await createTestKit({ catalog: join(dir, "catalog"), handlers: project.handlers });
  ({ clock } = kit);
  return { kit, log, ...viewsOf(kit) };
}

/** A real worker, which `deploy` replaces. */
export async function deployed(workflows, changes = {}) {
  const log = [];
  const world = await createWorld();
  let worker;
  const deploy = async (next = workflows, nextChanges = {}) => {
    await worker?.close();
    world.define(projectOf(log, next, nextChanges));
    worker = await world.worker();
  };
  await deploy(workflows, changes);
  return { world, client: world.client, log, deploy, ...viewsOf(world.client) };
}

export const suspensionOf = ({ waiting_for }) => waiting_for.find(({ kind }) => kind === "suspension");
