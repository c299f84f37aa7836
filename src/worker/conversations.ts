// The earlier turns of an agent's model. A worker keeps what it has read, so a turn reads only what is new.
import { LRUCache } from "lru-cache";
import { flowCalls, flowOutcomes } from "../engine/history.js";
import type { At } from "../engine/machine.js";
import { isWithin, routeOfCall } from "../engine/routes.js";
import { frameInputs, rowsOf, stepInputs, stepKey, stores } from "../engine/state.js";
import type { OwnPast } from "../executors/executor.js";
import type { RunContext } from "../run/context.js";
import { effects, mayStand } from "../run/rollback/effects.js";
import { isObject } from "../util/json.js";

/** Of their records. */
const MOST_BYTES = 64 * 2 ** 20;

/** All of it has ended. When a turn begins, every call before it has. */
interface Conversation {
  turns: OwnPast["turns"];
  given?: OwnPast["given"];
  /** The calls that have failed, each with an effect that it had. */
  failed: { name: string; effect: number }[];
  read: { outcomes: number; effects: number };
  /** The last outcome, as that is stored. A failover can take it back. */
  last: string | null;
}

const NOTHING: Conversation = { turns: [], failed: [], read: { outcomes: 0, effects: 0 }, last: null };

export class Conversations {
  private readonly known = new LRUCache<string, Conversation>({ max: 1000, maxSize: MOST_BYTES, ttl: 3_600_000 });

  pastOf(ctx: RunContext, at: At): OwnPast {
    const { run, cells } = ctx;
    const key = `${run.id} ${at.frame.id}`;
    const known = this.known.get(key) ?? NOTHING;
    const now = caughtUp(ctx, at, lastOutcome(ctx, at, known.read.outcomes) === known.last ? known : NOTHING);
    const found = effects.findAll(
      cells,
      now.failed.map(({ effect }) => effect),
    );
    const inDoubt = now.failed.filter((_, position) => found[position] && mayStand(found[position]));
    const given = now.given ?? givenTo(ctx, at);
    this.known.set(key, { ...now, given }, { size: run.bytes });
    return { turns: now.turns, given, inDoubt: [...new Set(inDoubt.map(({ name }) => name))] };
  }
}

function givenTo({ cells }: RunContext, { frame }: At): OwnPast["given"] {
  const { context, thread } = frameInputs.get(cells, frame.id);
  return { context, thread };
}

function lastOutcome({ cells }: RunContext, { frame }: At, count: number): string | null {
  return count === 0 ? null : cells.read(flowOutcomes.key(stepKey(frame.id, count - 1)));
}

function caughtUp(ctx: RunContext, at: At, { turns, given, failed, read }: Conversation): Conversation {
  const { run, cells } = ctx;
  const { frame, step } = at;
  const count = frame.history?.outcomes ?? 0;
  const outcomes = rowsOf(flowOutcomes, cells, frame.id, read.outcomes, count);
  const calls = flowCalls.findAll(
    cells,
    outcomes.map(({ call }) => stepKey(frame.id, call)),
  );
  const ended = outcomes.flatMap(({ call: index, failure }, position) => {
    const call = calls[position];
    return call ? { call, key: stepKey(frame.id, index), failure } : [];
  });

  const own = ended.filter(({ call }) => call.step.capability === step.capability).map(({ key }) => key);
  cells.require(own.flatMap((key) => [stores.key(key), stepInputs.key(key)]));
  const newTurns = own.flatMap((key) => {
    const output = stores.find(cells, key) ?? null;
    return isObject(output) ? { input: stepInputs.get(cells, key), output } : [];
  });
  const failures = ended.filter(({ failure }) => failure).map(({ call }) => call);
  const log = failures.length > 0 ? effects.range(cells, read.effects, run.counts.effects) : [];
  const newFailed = failures.flatMap((call) =>
    log.flatMap(({ route, number }) =>
      isWithin(route, routeOfCall(frame, call)) ? { name: call.step.storeAs, effect: number } : [],
    ),
  );
  return {
    turns: [...turns, ...newTurns],
    given,
    failed: [...failed, ...newFailed],
    read: { outcomes: count, effects: run.counts.effects },
    last: lastOutcome(ctx, at, count),
  };
}
