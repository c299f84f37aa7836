// An agent that is a function in the worker's own process.
import { resolve } from "node:path";
import { messageOf } from "../../errors.js";
import { importModule } from "../../util/import-module.js";
import { own, type JsonObject } from "../../util/json.js";
import { adviceIn, callable } from "../../util/options.js";
import { didYouMean } from "../../util/suggest.js";
import type { ReachBy } from "../entry.js";
import { BadSetting, type Control, type Endpoints, type Reply, type Send } from "../protocol.js";
import { bodyOf, replyOf } from "./body.js";

type AgentFunction = (request: JsonObject, control: Control) => unknown;

export async function functionEndpoints(reach: ReachBy<"function">, folder: string): Promise<Endpoints> {
  const { entry_point, rollback_endpoint, status_endpoint } = reach;
  return {
    call: await load("entry_point", entry_point, folder),
    rollBack: rollback_endpoint ? await load("rollback_endpoint", rollback_endpoint, folder) : null,
    status: status_endpoint ? await load("status_endpoint", status_endpoint, folder) : null,
  };
}

async function load(member: string, address: string, folder: string): Promise<Send> {
  const hash = address.lastIndexOf("#");
  const [file, name] = [address.slice(0, hash), address.slice(hash + 1)];
  const exports = await importModule(resolve(folder, file)).catch((error: unknown) => {
    const message = `has a module that does not load: ${messageOf(error)}`;
    throw new BadSetting([member], message, "Mend it, or its path, which starts from the registry's folder.");
  });
  const exported = callable.safeParse(own(exports, name)).data;
  if (exported) return (request, control) => callFunction(exported, request, control);
  const functions = Object.keys(exports).filter((key) => typeof exports[key] === "function");
  const fix = didYouMean(name, functions, "Export one under that name.");
  throw new BadSetting([member], `needs a function "${name}", which ${file} does not export`, fix);
}

/** A function cannot be killed, so this waits even for one that ignores its signal: what it did last still matters. */
export async function callFunction(agent: AgentFunction, request: JsonObject, control: Control): Promise<Reply> {
  try {
    const returned = await agent(structuredClone(request), control);
    return await replyOf(null, () => ({ body: bodyOf(returned === undefined ? {} : returned) }));
  } catch (error) {
    const message = messageOf(error);
    const advice = adviceIn(error);
    if (advice) return { kind: "error", ...advice, message: message + (advice.fault ?? "") };
    return { kind: control.signal.aborted ? "lost" : "error", message };
  }
}
