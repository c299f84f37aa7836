// Runs the functions of code workflows, inside the change that has given them something to be told.
import { setImmediate as nextLoop } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { Cells } from "../engine/cells.js";
import { flowOutcomes, origins } from "../engine/history.js";
import { stepInputs, stepKey, type CodeFrame } from "../engine/state.js";
import { framesOf } from "../errors.js";
import { checkTurn, isDueForCheck } from "../flow/determinism.js";
import { Instance } from "../flow/instance.js";
import { describeMismatch, replay, turnOf, type Mismatch } from "../flow/replay.js";
import type { Project } from "../project/project.js";
import { RunContext } from "../run/context.js";
import type { Task, WorkflowTask } from "../run/run.js";
import { markUnserved } from "../run/tasks/claims.js";
import { transition } from "../run/transition.js";
import { frameOf, recordTurn, type Turn } from "../run/workflow-tasks.js";
import { uniqueToken } from "../store/keys.js";
import type { Blame, WithBlame } from "./blame.js";

/** An instance is only a cache: without one, the function is replayed from the top. */
const KEPT = { max: 1000, ttl: 10_000, ttlAutopurge: true };
/** A replay this short costs less than a job. */
const SHORT_HISTORY = 32;

interface Kept {
  instance: Instance;
  /** What it was last told, as that was to be stored. If the record has something else, that commit was lost. */
  told: string | null;
  uncaught: { error: unknown; isHandled: () => boolean }[];
}

interface Host {
  resources: Pick<Project, "catalog" | "handlers"> & { log: Logger; checksDeterminism?: boolean };
  withBlame: WithBlame;
  handlesUncaught: boolean;
}

export class Functions {
  /** By run, and by frame. */
  private readonly kept = new LRUCache<string, Map<number, Kept>>(KEPT);
  /** By run and frame: why this worker's code does not match. */
  private readonly mismatches = new LRUCache<string, string>({ max: 10_000, ttl: 60_000 });

  constructor(private readonly host: Host) {}

  /** For `UpdateOptions`. @param own The workflow task whose job this is. */
  run(ctx: RunContext, own?: number): Promise<void> | undefined {
    if (ctx.run.tasks.some(({ kind }) => kind === "workflow")) return this.runAll(ctx, own);
    this.forgetIfParked(ctx);
    return undefined;
  }

  private async runAll(ctx: RunContext, own?: number): Promise<void> {
    const left = new Set<number>();
    const isDue = (task: Task): task is WorkflowTask =>
      task.kind === "workflow" && !left.has(task.id) && (task.id === own || isWorthTrying(ctx, task));
    for (let task; (task = ctx.run.tasks.find(isDue));) {
      const [due, turn] = [task, await this.takeTurn(ctx, task)];
      if (typeof turn === "string") left.add(task.id);
      // Another worker may have the code. Its job finds that out, and tells people.
      if (typeof turn !== "string")
        transition(ctx, () => recordTurn(ctx, due, turn, this.host.resources.catalog.providers));
      else if (task.id === own) transition(ctx, () => markUnserved(ctx, due.id, turn));
    }
    this.forgetIfParked(ctx);
  }

  /** Or else why this worker's code cannot go on with the run. */
  private async takeTurn(ctx: RunContext, task: WorkflowTask): Promise<Turn | string> {
    const { cells, machine, run } = ctx;
    const { handlers, log, checksDeterminism } = this.host.resources;
    const frame = frameOf(ctx, task);
    const version = machine.planOf(frame).workflow.code?.version ?? "";
    const workflow = handlers.workflows.find((known) => known.id === frame.workflow && known.version === version);
    if (!workflow) return `no running worker has version ${version} of its code; list that beside the new one`;
    const known = this.mismatches.get(`${run.id} ${frame.id}`);
    if (known) return known;
    const refuse = (why: string): string => (this.mismatches.set(`${run.id} ${frame.id}`, why), why);
    const describe = (mismatch: Mismatch, instance: Instance): string =>
      describeMismatch(
        mismatch,
        instance,
        mismatch.recorded?.inputs ?? stepInputs.find(cells, stepKey(frame.id, mismatch.index)),
      );

    const newInstance = (): Instance => new Instance(workflow, origins.get(cells, frame.id));
    const ofRun = this.kept.get(run.id) ?? new Map<number, Kept>();
    const found = ofRun.get(frame.id);
    const kept = found && holds(found, cells, frame) ? found : { instance: newInstance(), told: null, uncaught: [] };
    const { instance } = kept;
    const blame: Blame = (error, _, isHandled = () => false) => kept.uncaught.push({ error, isHandled });
    const mismatch = await this.host.withBlame(blame, () => replay(instance, cells, frame));
    ofRun.delete(frame.id);
    if (mismatch) return refuse(`its code does not match the record: ${describe(mismatch, instance)}. ${ADVICE}`);

    const turn = await turnOf(instance, frame, () => this.uncaughtOf(kept));
    if (checksDeterminism && isDueForCheck(frame.history)) {
      const second = newInstance();
      const other = await this.host.withBlame(
        () => undefined,
        () => checkTurn(second, cells, frame, turn.calls),
      );
      if (other) return refuse(`its code does not do the same twice: ${describe(other, second)}. ${DETERMINISM}`);
    }
    const lacking = turn.calls.map(({ call }) => call.step.workflowId).find((name) => name && this.isNewer(ctx, name));
    if (lacking) return refuse(`its code now invokes '${lacking}', which is newer than the run. ${VERSION}`);

    if (instance.fault && turn.ending && "failure" in turn.ending && turn.ending.failure.storeAs === null)
      log.warn({ run_id: run.id, workflow: frame.workflow, stack: framesOf(instance.fault.error) }, "workflow failed");
    if (!turn.ending && instance.seen === frame.history.outcomes)
      this.kept.set(run.id, ofRun.set(frame.id, Object.assign(kept, { told: stamp(cells, frame) })));
    return turn;
  }

  /** Node tells of a rejection only when it is done with all promises. */
  private async uncaughtOf({ uncaught }: Kept): Promise<unknown[]> {
    if (this.host.handlesUncaught) await nextLoop();
    return uncaught.flatMap(({ error, isHandled }) => (isHandled() ? [] : [error]));
  }

  private isNewer({ machine }: RunContext, workflow: string): boolean {
    return (
      !machine.program.find(workflow) && this.host.resources.catalog.workflows.some(({ name }) => name === workflow)
    );
  }

  private forgetIfParked({ run, now }: RunContext): void {
    const endsSoon = (task: Task): boolean =>
      task.kind === "work" || (task.kind === "sleep" && (task.dueAt ?? now) < now + 1000);
    if (this.kept.size > 0 && !run.tasks.some(endsSoon)) this.kept.delete(run.id);
  }
}

const DETERMINISM = "Use flow.now() and flow.random(), and read whatever else can change in a step";
const VERSION = "To change what a workflow calls, list the new code under a higher version, beside the old";
const ADVICE = `${VERSION}. ${DETERMINISM}`;

/** Beside other steps the commit may well be overtaken, and what the instance was told with it. Then a long replay is due. */
function isWorthTrying(ctx: RunContext, task: WorkflowTask): boolean {
  const { run, tasksBefore } = ctx;
  const isAlone = !run.tasks.some(({ kind, id }) => kind === "work" && id <= tasksBefore);
  return isAlone || frameOf(ctx, task).history.outcomes <= SHORT_HISTORY;
}

/** Marks what the function was last told as this commit's, unless that is stored already. Returns it as it is stored. */
function stamp(cells: Cells, { id, history: { outcomes } }: CodeFrame): string | null {
  const key = lastTold(id, outcomes);
  const changes = { stamp: uniqueToken() };
  if (cells.written.has(key)) {
    if (outcomes === 0) origins.update(cells, id, changes);
    else flowOutcomes.update(cells, stepKey(id, outcomes - 1), changes);
  }
  return cells.read(key);
}

function lastTold(frame: number, outcomes: number): string {
  return outcomes === 0 ? origins.key(frame) : flowOutcomes.key(stepKey(frame, outcomes - 1));
}

function holds({ instance, told }: Kept, cells: Cells, { id, history }: CodeFrame): boolean {
  if (instance.seen > history.outcomes || instance.recorded > history.calls) return false;
  return cells.read(lastTold(id, instance.seen)) === told;
}
