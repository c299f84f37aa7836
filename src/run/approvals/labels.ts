// What an approval's values are called, as far as the schemas behind them have a `title`.
import { ITEMS } from "../../engine/invoke.js";
import type { Workflow } from "../../language/model.js";
import { titlesOf, type Titles } from "../../language/schemas/titles.js";
import { providerOf, type RunContext } from "../context.js";
import type { Approval } from "../documents/notices.js";

/** The titles at and below one path, under another. */
function moved(titles: Titles, from: string, to: string): [string, string][] {
  return Object.entries(titles).flatMap(([path, title]): [string, string][] =>
    `${path}.`.startsWith(`${from}.`) ? [[to + path.slice(from.length), title]] : [],
  );
}

function titlesOfInputs(workflow: Workflow | undefined): Titles {
  return titlesOf({ properties: Object.fromEntries(workflow?.inputs.map(({ name, schema }) => [name, schema]) ?? []) });
}

/** By dotted path below `inputs`, `shown` and `run_input`. */
export function labelsOf(ctx: RunContext, approval: Approval): Titles {
  const { path, step: storeAs, capability, sources, input_sources } = approval;
  const { program } = ctx.catalogVersion;
  const plan = program.find(path.at(-1) ?? "");
  const declared = (name: string): Titles => {
    const step = plan?.producerOf(name);
    return providerOf(ctx, step?.capability ?? capability, step?.domain ?? null)?.titles ?? {};
  };
  const ofSource = (source: string, to: string): [string, string][] => {
    const [, root = "", rest = ""] = /^\$\{([\w-]+)([\w.-]*)(?::[^}]*)?\}$/.exec(source) ?? [];
    return plan?.producerOf(root)
      ? moved(declared(root), `output${rest}`, to)
      : moved(titlesOfInputs(plan?.workflow), root + rest, to);
  };
  const below = (to: string, workflow: string): [string, string][] =>
    Object.entries(titlesOfInputs(program.find(workflow)?.workflow)).map(([name, title]) => [`${to}.${name}`, title]);
  return Object.fromEntries<string>([
    ...(plan?.producerOf(storeAs)?.forEach ? [[`inputs.${ITEMS}`, "Items"] as const] : []),
    ...below("run_input", ctx.run.engine.workflow),
    ...sources.flatMap((source, index) => ofSource(source, `shown.${index}`)),
    ...Object.entries(input_sources).flatMap(([name, source]) => ofSource(source, `inputs.${name}`)),
    ...below("inputs.input", plan?.producerOf(storeAs)?.workflowId ?? ""),
    ...moved(declared(storeAs), "input", "inputs"),
  ]);
}
