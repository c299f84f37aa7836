// What users see of every pass and attempt of every step. This shape is public.
import { passIdOf, passInputs, passOutputs, stepInputs, stepKey, stores } from "../../engine/state.js";
import { groupBy } from "../../util/arrays.js";
import { member, type Json, type JsonObject } from "../../util/json.js";
import { timestamp, type RunContext } from "../context.js";
import { effectInputs, effectOutputs, effectsOf, type Effect } from "../rollback/effects.js";
import { attemptsIn, type Attempt } from "./attempts.js";
import { effectDocument, type EffectDocument } from "./effects.js";
import type { TraceDocument } from "./trace.js";

export interface StepDocument extends Pick<Attempt, "step" | "capability" | "status" | "error" | "note"> {
  /** Workflow names, root first. */
  path: string[];
  /** Each counts from 1. A loop or another call of one name makes a new pass, and a retry a new attempt. Pass 0 is of the run that this one retries. */
  pass: number;
  attempt: number;
  input: JsonObject | null;
  output: Json;
  /** Its output is that of an earlier run or pass. */
  reused: boolean;
  effects: EffectDocument[];
  started_at: string;
  ended_at: string | null;
  /** How long its handler or call ran, or the steps nested in it. Null where nobody has said. */
  own_ms: number | null;
  /** The rest of its time: for a worker, a person, an event or a backoff. */
  waited_ms: number | null;
}

type Values = Pick<StepDocument, "input" | "output">;

/** Needs the whole record. */
export function stepDocuments(ctx: RunContext, trace: TraceDocument[]): StepDocument[] {
  const attempts = attemptsIn(trace);
  const byStep = groupBy(attempts, ({ frame, step }) => `${frame} ${step}`);
  const nested = groupBy(attempts, ({ caller }) => caller);
  const made = groupBy(effectsOf(ctx), (effect) => makerOf(effect, byStep.get(`${effect.frame} ${effect.step}`) ?? []));
  const values = new Map<Attempt | undefined, Values>();
  const ownMsOf = (attempt: Attempt): number | null =>
    nested.get(attempt)?.reduce((sum, inner) => sum + (ownMsOf(inner) ?? 0), 0) ?? attempt.ranMs;

  const own = attempts.map((one): StepDocument => {
    const { path, step, capability, pass, attempt, error, note, reused, startedAt, endedAt } = one;
    const isLatest = byStep.get(`${one.frame} ${step}`)?.at(-1)?.pass === pass;
    const { input, output } = valuesOf(ctx, one, isLatest, values.get(one.caller));
    values.set(one, { input, output });
    const ownMs = ownMsOf(one);
    return {
      path,
      step,
      capability,
      status: one.status === "deferred" && ctx.run.endedAt !== null ? "skipped" : one.status,
      pass,
      attempt,
      input,
      output,
      error,
      ...(note !== undefined && { note }),
      reused,
      effects: (made.get(one) ?? []).map((effect) => effectDocument(ctx.run.id, effect)),
      started_at: startedAt,
      ended_at: endedAt,
      own_ms: ownMs,
      waited_ms: ownMs === null || !endedAt ? null : Math.max(0, Date.parse(endedAt) - Date.parse(startedAt) - ownMs),
    };
  });
  return [...(made.get(undefined) ?? []).map((effect) => inheritedStep(ctx, effect)), ...own];
}

/** For an effect that a retry has taken over without reusing its step, as from a loop's earlier round. */
function inheritedStep({ run, cells }: RunContext, effect: Effect): StepDocument {
  const { path, step, capability, number, agent } = effect;
  // Those of a call are its request and its reply as they were sent.
  const [input, output] = agent === null ? [effectInputs.find(cells, number), effectOutputs.find(cells, number)] : [];
  const values = { input: input ?? null, output: output ?? null, error: null };
  const times = {
    started_at: timestamp(run.createdAt),
    ended_at: timestamp(run.createdAt),
    own_ms: null,
    waited_ms: null,
  };
  const effects = [effectDocument(run.id, effect)];
  return {
    path,
    step,
    capability,
    status: "completed",
    pass: 0,
    attempt: 1,
    ...values,
    reused: true,
    effects,
    ...times,
  };
}

/** Format 1 does not say, and gets the first that ran. */
function makerOf(effect: Effect, attempts: Attempt[]): Attempt | undefined {
  const ofPass = attempts.find(
    ({ passId, attempt }) => passId === passIdOf(effect) && attempt === (effect.attempt ?? 1),
  );
  return ofPass ?? attempts.find(({ passId, status }) => passId === null && status !== "skipped");
}

function valuesOf({ cells, catalogVersion }: RunContext, attempt: Attempt, isLatest: boolean, caller?: Values): Values {
  const { path, frame, call, passId, hasOutput } = attempt;
  if (call !== undefined) {
    const output = hasOutput ? stores.get(cells, stepKey(frame, call)) : null;
    return { input: stepInputs.get(cells, stepKey(frame, call)), output };
  }
  const plan = catalogVersion.program.get(path.at(-1) ?? "");
  const step = plan.producerOf(attempt.step);
  if (step && passId !== null && plan.mayRepeat(step)) {
    const output = hasOutput ? passOutputs.find(cells, passId) : undefined;
    return { input: passInputs.find(cells, passId) ?? null, output: output ?? null };
  }
  if (!step || !isLatest) return { input: null, output: null };
  const key = stepKey(frame, step.index);
  // The outputs of a nested run that completed are in that of its `invoke`.
  const output = stores.find(cells, key) ?? member(member(caller?.output, "result"), step.storeAs);
  return { input: stepInputs.find(cells, key) ?? null, output: hasOutput ? output : null };
}
