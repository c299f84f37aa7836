// Where failure modes lead. That decides what handlers and `_recovery` can see, so it is read before any reference.
import { isObject } from "../../../util/json.js";
import { didYouMean } from "../../../util/suggest.js";
import type { Recovery } from "../../model.js";
import { expectAbsent, expectPresent, readBlock, type BlockOf } from "../block.js";
import type { Site } from "../site.js";
import type { Features } from "../workflows/features.js";
import type { Draft, Outline } from "../workflows/outline.js";
import * as shapes from "../../shapes.js";

type Destination = Extract<Recovery, { kind: "escalate" }> | Omit<Extract<Recovery, { kind: "loop" }>, "inject">;

export interface Route {
  mode: BlockOf<typeof shapes.failureMode>;
  destination: Destination | null;
}

export class Routes {
  /** The index from which `_recovery` is in scope. */
  firstLoopTarget = Infinity;
  readonly #byStep = new Map<number, Route[]>();
  readonly #firstEscalator = new Map<number, Draft>();

  constructor(
    private readonly outline: Outline,
    private readonly features: Features,
  ) {
    for (const step of outline.steps) this.#byStep.set(step.index, this.#read(step));
    for (const { block } of outline.steps.filter((step) => step.handler && !this.firstEscalator(step))) {
      const fix = 'Name it in the "goto_step" of an escalate action or of "on_exhausted", or remove it.';
      block.at("handler").report("W613", "Nothing escalates to this handler, so it never runs.", fix);
    }
  }

  of(step: Draft): Route[] {
    return this.#byStep.get(step.index) ?? [];
  }

  /** The earliest step that leads to a handler: the handler is judged as if it came right after. */
  firstEscalator(handler: { index: number }): Draft | undefined {
    return this.#firstEscalator.get(handler.index);
  }

  #read(step: Draft): Route[] {
    const sites = step.block.at("failure_modes").items();
    const modes = sites.flatMap((site) => readBlock(site, shapes.failureMode) ?? []);
    return modes.map((mode) => ({ mode, destination: this.#destination(step, mode) }));
  }

  #destination(step: Draft, mode: Route["mode"]): Destination | null {
    const site = mode.at("recovery");
    const recovery = isObject(site.value) ? readBlock(site, shapes.recovery) : null;
    if (!recovery) mode.get("recovery");
    this.features.needs(site.at("on_exhausted"), "recovery@1");
    if (mode.get("action") !== "escalate") return recovery && this.#loop(step, recovery);

    this.features.needs(mode.at("action"), "recovery@1", "The action escalate");
    expectPresent(site.at("goto_step"), 'is required in the "recovery" of an escalation');
    for (const name of ["inject_context", "max_loops", "on_exhausted"]) {
      expectAbsent(site.at(name), "belongs to a loop, not to an escalation");
    }
    const handler = this.#handler(step, site.at("goto_step"), recovery?.get("goto_step"));
    return handler === null ? null : { kind: "escalate", handler };
  }

  #loop(step: Draft, recovery: BlockOf<typeof shapes.recovery>): Destination | null {
    const site = recovery.at("goto_step");
    if (recovery.at("max_loops").present || recovery.at("on_exhausted").present) {
      expectPresent(site, "is required by a loop");
    }
    const maxLoops = recovery.get("max_loops") ?? 1;
    const exhausted = readBlock(recovery.at("on_exhausted"), shapes.onExhausted);
    const onExhausted = exhausted && this.#handler(step, exhausted.at("goto_step"), exhausted.get("goto_step"));

    const target = this.#find(step, site, recovery.get("goto_step"));
    if (!target) return null;
    if (target.handler) {
      site.report("V107", `"${target.storeAs}" is a handler, which a loop cannot go to.`, 'Use "action: escalate".');
    } else if (target.index > step.index) {
      site.report(
        "V107",
        `"${target.storeAs}" comes later, and a loop only goes back.`,
        "Name this step or an earlier one.",
      );
    } else {
      this.firstLoopTarget = Math.min(this.firstLoopTarget, target.index);
    }
    return { kind: "loop", target: target.index, maxLoops, onExhausted };
  }

  #handler(step: Draft, site: Site, name: string | undefined): number | null {
    const target = this.#find(step, site, name);
    if (!target) return null;
    if (!target.handler) {
      site.report("V107", `"${target.storeAs}" is not a handler.`, 'Name an invoke step that has "handler: true".');
    } else if (!this.#firstEscalator.has(target.index)) {
      this.#firstEscalator.set(target.index, step);
    }
    return target.index;
  }

  #find(step: Draft, site: Site, name: string | undefined): Draft | undefined {
    if (name === undefined) return undefined;
    if (step.handler) {
      site.report("V107", "A handler cannot loop or escalate.", "Recover inside the workflow that it invokes.");
      return undefined;
    }
    const { byStore, byCapability } = this.outline;
    if (byStore.has(name)) return byStore.get(name);

    const [only, second] = byCapability.get(name) ?? [];
    if (only && !second) {
      site.report("W603", "Naming a step by its capability is deprecated.", `Write "${only.storeAs}".`);
      return only;
    }
    const message = second ? `Several steps have the capability "${name}".` : `No step is stored as "${name}".`;
    site.report("V107", message, didYouMean(name, byStore.keys(), 'Name a step by its "store_as".'));
    return undefined;
  }
}
