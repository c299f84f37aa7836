import { didYouMean } from "../../../util/suggest.js";
import type { Reference } from "../../model.js";
import { outputTypeOf } from "../../types/contracts.js";
import { ANY } from "../../types/type.js";
import type { Context } from "../context.js";
import type { Report } from "../site.js";
import { areSiblings, type Draft } from "../workflows/outline.js";
import type { Root, Scope } from "./infer.js";

const RECOVERY: Root = { type: ANY, mayBeNull: true, origin: "standard" };

/** What one step can see, and a note of what it has read. */
export class StepScope {
  readonly reads = new Set<string>();
  /** For what is resolved before the step has run. */
  readonly before: Scope = (reference, report) => this.#find(reference, report);
  /** For what is resolved afterwards, which sees the step's own store too. */
  readonly after: Scope = (reference, report) => this.#findOwn(reference, report) ?? this.#find(reference, report);

  readonly #escalator: Draft | undefined;
  /** The index of the last step in sight. */
  readonly #horizon: number;

  constructor(
    readonly step: Draft,
    readonly context: Context,
  ) {
    this.#escalator = context.routes.firstEscalator(step);
    this.#horizon = this.#escalator?.index ?? step.index - 1;
  }

  #findOwn(reference: Reference, report: Report): Root | null {
    if (reference.root !== this.step.storeAs) return null;
    this.reads.add(reference.root);
    return storeOf(this.step, false, reference, report);
  }

  #find(reference: Reference, report: Report): Root | null {
    const { root } = reference;
    const { outline, inputs, routes } = this.context;
    this.reads.add(root);

    const producer = outline.byStore.get(root);
    const visible = producer && !producer.handler && producer.index <= this.#horizon;
    if (producer && areSiblings(producer, this.step) && (visible || !inputs.has(root))) {
      const message = `"${root}" is in the same parallel group, so it may not have run yet.`;
      report("W619", message, "Move one of the two steps out of the group.", { sibling: root });
    }
    if (visible) return storeOf(producer, this.#mayBeMissing(producer), reference, report);

    const input = inputs.get(root);
    if (input) return input.root;
    if (root === "_recovery" && routes.firstLoopTarget <= (this.#escalator ?? this.step).index) return RECOVERY;
    report("B202", ...this.#whyUnseen(root, producer));
    return null;
  }

  #mayBeMissing(producer: Draft): boolean {
    const escalator = this.#escalator;
    if (escalator && (producer === escalator || areSiblings(producer, escalator))) return true;
    return producer.skippable;
  }

  #whyUnseen(root: string, producer: Draft | undefined): [message: string, fix: string] {
    if (producer === this.step) {
      return [
        `"${root}" is this step's own output, which does not exist yet.`,
        'Read it in a gate with "phase: after".',
      ];
    }
    if (producer?.handler) return [`"${root}" is a handler's output, which no step can read.`, "Read another step."];
    if (producer) return [`"${root}" has not run by the time this step does.`, `Move "${root}" further up.`];
    if (root === "_recovery") {
      return [
        "No recovery loop goes back to this step or an earlier one.",
        'Add a failure mode with such a "goto_step".',
      ];
    }
    const fix = didYouMean(
      root,
      this.#namesNearby(),
      `Declare the input "${root}", or store an earlier step under it. For a literal \${, write \${$}{.`,
    );
    return [`"${root}" is neither an input nor an earlier step.`, fix];
  }

  *#namesNearby(): Iterable<string> {
    yield* this.context.inputs.keys();
    for (let index = this.#horizon; index >= 0; index--) yield this.context.outline.steps[index]?.storeAs ?? "";
  }
}

export function rootOf({ capability, block, contract }: Draft, mayBeNull: boolean): Root {
  const type = outputTypeOf(
    { capability, waits: block.at("wait").present, continueOnError: block.at("x-on-error").present },
    contract,
  );
  return { type, mayBeNull, origin: contract.ownOutput ? "handler" : "standard" };
}

function storeOf(producer: Draft, mayBeNull: boolean, { path }: Reference, report: Report): Root {
  if (producer.capability === "persist" && path[0] === "timestamp") {
    report("W603", 'The "timestamp" of a persist step is deprecated.', 'Read "stored_at" from a recall step.');
  }
  if (producer.capability === "invoke" && path[0] === "result" && typeof path[1] === "string")
    producer.resultsRead.push({ store: path[1], report });
  return rootOf(producer, mayBeNull);
}
