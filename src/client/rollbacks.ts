import type { RunContext } from "../run/context.js";
import { effectDocument, type EffectDocument } from "../run/documents/effects.js";
import { effects, mayStand } from "../run/rollback/effects.js";
import { resolveUndo, retryUndo } from "../run/rollback/undo.js";
import type { RunStore } from "../store/run-store.js";
import { listRows } from "../store/runs/lists.js";
import { update } from "../store/runs/update.js";
import { optionsOf, parse } from "../util/options.js";
import { resolveRun, resolveWithin, upTo, type Subject } from "./resolve.js";
import { acting, actor, paging, remark, type Acting, type Paging } from "./shapes.js";

const ROLLBACK: Subject = { noun: "rollback", list: "rollbacks list", kinds: ["undo", "call"] };
const resolving = optionsOf({ as: actor, note: remark.trim().min(1, "say what was done about it") });

export class Rollbacks {
  /** @internal */
  constructor(private readonly store: RunStore) {}

  /** Those that are pending, held or failed, oldest first. */
  async list(options: Paging = {}): Promise<EffectDocument[]> {
    const { rollbacks: key } = this.store.keys;
    const rows = await listRows(
      this.store,
      effects,
      { key, wider: key, newestFirst: false },
      parse(optionsOf(paging), options),
    );
    return rows.map(([runId, effect]) => effectDocument(runId, effect));
  }

  /** Gives a failed or held rollback a new set of attempts. Returns once that is stored. */
  async retry(id: string, options: Acting = {}): Promise<EffectDocument> {
    const { as } = parse(acting, options);
    return this.change(id, (ctx, number) => retryUndo(ctx, number, as));
  }

  /** Says that a person has dealt with the effect. Undos that waited behind it go on. */
  async resolve(id: string, options: Acting & { note: string }): Promise<EffectDocument> {
    const { as, note } = parse(resolving, options);
    return this.change(id, (ctx, number) => resolveUndo(ctx, number, as, note));
  }

  private async change(id: string, change: (ctx: RunContext, number: number) => void): Promise<EffectDocument> {
    const { runId, number } = await this.find(id);
    const changeAndRead = (ctx: RunContext): RunContext => {
      change(ctx, number);
      effects.get(ctx.cells, number);
      return ctx;
    };
    const { cells } = await update(this.store, runId, changeAndRead, { durable: true });
    return effectDocument(runId, effects.get(cells, number));
  }

  /** Besides its own id, a rollback goes by that of its call, or of its run if only one there needs a person. */
  private async find(id: string): Promise<{ runId: string; number: number }> {
    const { runId, number } = await resolveRun(this.store, id, ROLLBACK);
    const ofCall = id.startsWith("call_") && number !== null;
    const numbers = ({ run, cells }: RunContext): number[] => {
      if (number !== null && !ofCall) return upTo(run.counts.effects);
      const log = effects.range(cells, 0, run.counts.effects).filter((effect) => !ofCall || effect.call === number);
      const open = log.filter((effect) => effect.rollback && effect.rollback.status !== "pending" && mayStand(effect));
      return (open.length > 0 ? open : log).map((effect) => effect.number);
    };
    return resolveWithin(this.store, ofCall ? runId : id, { ...ROLLBACK, numbers });
  }
}
