// An approver's edit changes what one step is given, and not the value that this came from. A step that goes on to use
// that value would book 12,000 where 8,000 were paid.
import type { Reference, Segment, Step, Template } from "../../model.js";
import { inputReferencesOf, referencesIn } from "../../resolve.js";
import { referencesInExpression } from "../../syntax/expression.js";
import { holderOf, targetOf } from "../../target.js";
import { Site } from "../site.js";
import { runsBefore, type Compiled } from "./outline.js";
import type { CompiledWorkflow } from "./workflow.js";

type Catalog = ReadonlyMap<string, CompiledWorkflow>;
type Path = Pick<Reference, "root" | "path">;

export function checkEdits(catalog: Catalog): void {
  const edited = new EditedValues(catalog);
  for (const compiled of catalog.values()) {
    for (const gated of compiled.context.host ? compiled.steps : []) {
      const [values, results] = [edited.by(gated), edited.inResultOf(gated)];
      if (values.length + results.length > 0) refuseReaders(compiled, gated, values, results);
    }
  }
}

function isEarlier(step: Step, gated: Step): boolean {
  return !step.handler && (gated.handler || runsBefore(step, gated));
}

/** What an earlier step has worked out from a value, such as the text of a mail, is as old. */
function withDerived(steps: Step[], gated: Step, values: Path[]): Path[] {
  const outdated = [...values];
  for (const step of steps.filter((step) => isEarlier(step, gated) && !step.mutation))
    if (findIn(inputReferencesOf(step), outdated)) outdated.push({ root: step.storeAs, path: [] });
  return outdated;
}

function refuseReaders(
  { workflow, site, steps }: CompiledWorkflow,
  gated: Compiled,
  values: Path[],
  results: Path[],
): void {
  const outdated = withDerived(steps, gated, values);
  // A nested run's whole result has the edited value too.
  const inResult = (references: Reference[]): Reference | undefined =>
    findIn(
      references.filter(({ path }) => path.length > 1),
      results,
    );
  const report = (reader: Site, found: Reference | undefined, otherwise: string): void =>
    found &&
    reader.report(
      "INVOQ_UNEDITED_VALUE",
      `${found.text} keeps its old value when an approver edits step "${gated.storeAs}".`,
      `Read it from the output of the step that is edited, ${otherwise}.`,
    );
  for (const step of steps) {
    if (step === gated || isEarlier(step, gated) || step.block.get("x-reads-unedited")) continue;
    const inputs = inputReferencesOf(step);
    const found = findIn(inputs, outdated) ?? inResult(inputs) ?? findIn(testedBy(step), values);
    report(step.block.site, found, 'or add "x-reads-unedited: true" if the old value is meant');
  }
  if (workflow.result) report(site.at("x-result"), findIn(referencesIn(workflow.result), values), "or leave it out");
}

function findIn(references: Reference[], paths: Path[]): Reference | undefined {
  return references.find((reference) => paths.some((path) => overlaps(path, reference)));
}

class EditedValues {
  private readonly inputs = new Map<string, Path[]>();
  private readonly results = new Map<string, Segment[][]>();

  constructor(private readonly catalog: Catalog) {}

  /** The values behind what an approver can edit in the step, or in a workflow that it invokes. */
  by(step: Step): Path[] {
    const holder = holderOf(step);
    const fields = (step.approval?.editable ?? []).map((name): Segment[] => [name]);
    const nested = this.inputsOf(targetOf(step)).map(({ root, path }) => [root, ...path]);
    return [...fields, ...nested].flatMap((path) => {
      if (step.forEach && path[0] === step.forEach.as) return referencesIn(step.forEach.items);
      return valuesAt(step.bindings, holder === null ? path : [holder, ...path]);
    });
  }

  /** Where the output of an `invoke` has values from before an edit in its nested run. */
  inResultOf(step: Step): Path[] {
    const name = targetOf(step);
    const workflow = this.catalog.get(name)?.workflow;
    if (workflow && !this.results.has(name)) {
      this.results.set(name, []);
      const { steps, result } = workflow;
      const outdated = steps.flatMap((one) => [...withDerived(steps, one, this.by(one)), ...this.inResultOf(one)]);
      const members =
        result?.kind === "map" ? result.entries.filter(([, value]) => findIn(referencesIn(value), outdated)) : [];
      this.results.set(
        name,
        result ? members.map(([key]) => [key]) : outdated.map(({ root, path }) => [root, ...path]),
      );
    }
    return (this.results.get(name) ?? []).map((path) => ({ root: step.storeAs, path: ["result", ...path] }));
  }

  private inputsOf(name: string): Path[] {
    const workflow = this.catalog.get(name)?.workflow;
    if (workflow && !this.inputs.has(name)) {
      // A cycle is reported elsewhere.
      this.inputs.set(name, []);
      const isInput = ({ root }: Path): boolean => workflow.inputs.some((input) => input.name === root);
      this.inputs.set(name, workflow.steps.flatMap((step) => this.by(step)).filter(isInput));
    }
    return this.inputs.get(name) ?? [];
  }
}

function valuesAt(template: Template, path: Segment[]): Path[] {
  if (template.kind === "reference") return [{ ...template.reference, path: [...template.reference.path, ...path] }];
  if (template.kind !== "map" || path.length === 0) return referencesIn(template);
  return template.entries.flatMap(([key, value]) => (key === path[0] ? valuesAt(value, path.slice(1)) : []));
}

/** Whether one is the other, or a part of it. A slice may hold any item. */
function overlaps(left: Path, right: Path): boolean {
  const meets = (segment: Segment, depth: number): boolean => {
    const other = right.path[depth] ?? segment;
    return segment === other || typeof segment === "object" || typeof other === "object";
  };
  return left.root === right.root && left.path.every(meets);
}

/** The references by which the step decides whether to run, or to ask. */
function testedBy({ condition, gates, approval }: Step): Reference[] {
  const conditions = [condition, approval?.unless, ...gates.map(({ when }) => when)];
  return conditions.flatMap((one) => (one ? referencesInExpression(one.text) : []));
}
