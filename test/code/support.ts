import { join } from "node:path";
import { defineWorkflow } from "invoq";
import { createTestKit } from "invoq/testing";
import { createWorld } from "../support/world.js";

export const STAGES = ["the test kit", "real workers"];
export const fail = (message) => () => Promise.reject(new Error(message));
export const code = (id, run, members = {}) => defineWorkflow({ id, run, ...members });

/**
 * `look` only reads, `pay` and `ship` can be undone, and `mail` cannot. Each is logged with its input's `n`, and then
 * does what `does` says. `yaml` is as for `catalogOf`.
 */
export async function setUp(stage, definitions, { does = {}, yaml = {}, flags = {}, ...project } = {}) {
  const log = [];
  const logged = (name) => async (what, ctx) => {
    const n = what.n ?? what.input?.n;
    log.push(n === undefined ? name : `${name} ${n}`);
    return (await does[name]?.(what, ctx)) ?? { n };
  };
  const undoable = (id) => ({ mutation: true, compensate: logged(`undo ${id}`), rollbackRetry: { max: 1 } });
  const kinds = { look: {}, pay: undoable("pay"), ship: undoable("ship"), mail: { mutation: true } };
  const capabilities = Object.entries(kinds).map(([id, own]) => ({ id, ...own, ...flags[id], run: logged(id) }));
  const handlers = [...capabilities, ...[definitions].flat()];
  const world = await createWorld({ workflows: yaml, handlers, agents: { courier: {} }, ...project });
  world.outside.on("courier", logged("courier"));
  const agents = { courier: { call: logged("courier") } };
  const isKit = stage === "the test kit";
  const invoq = isKit ? await createTestKit({ catalog: join(world.dir, "catalog"), handlers, agents }) : world.client;
  const worker = isKit ? undefined : await world.worker({ handlers });
  const result = async (...args) => (await invoq.invoke("w", ...args)).result();
  const settled = async (...args) => (await invoq.invoke("w", ...args)).settled();
  const retry = async ({ run_id }) => (await invoq.runs.retry(run_id, { as: "dana" })).result();
  const alerts = async () => (await invoq.inbox.list()).map(({ message }) => message);
  return { invoq, world, worker, capabilities, log, does, result, settled, retry, alerts };
}
