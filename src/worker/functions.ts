// Runs the functions of code workflows, inside the change that has given them something to be told.
import { setImmediate as nextLoop } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import { origins } from "../engine/history.js";
import { ROOT_FRAME, type CodeFrame } from "../engine/state.js";
import { messageOf } from "../errors.js";
import { causeOf, defect, isDefect } from "../flow/defects.js";
import { checkTurn, isDueForCheck } from "../flow/determinism.js";
import { Instance } from "../flow/instance.js";
import { Instances, SHORT_HISTORY } from "../flow/instances.js";
import { describeMismatch, endTurn, replay, type Defect } from "../flow/replay.js";
import type { CheckedWorkflow } from "../project/handler-list.js";
import type { Project } from "../project/project.js";
import { RunContext } from "../run/context.js";
import type { Task, WorkflowTask } from "../run/tasks/task.js";
import { markUnserved } from "../run/tasks/claims.js";
import { transition } from "../run/transition.js";
import {
  frameOf,
  mistakeIn,
  recordTurn,
  suspendTurn,
  tellOfStray,
  unsureLoser,
  type Turn,
} from "../run/workflow-tasks.js";
import type { JsonObject } from "../util/json.js";
import { describeIssues } from "../util/options.js";
import { parseStored } from "../util/parse-stored.js";
import { stackOf } from "../util/thrown.js";
import type { Clock } from "../util/timing.js";
import type { Blame, WithBlame } from "./blame.js";

const NO_CLOCK = "Use flow.now() and flow.random(), and read whatever else can change in a step";
const NEW_VERSION = "To change what a workflow calls, list the new code under a higher version, beside the old";
const USE_RACE = "Write flow.race([() => …, () => …]), which stops its losers";

const ignore: Blame = () => undefined;

interface Host {
  readonly store: { clock: Clock };
  resources: Pick<Project, "catalog" | "handlers"> & { log: Logger; checksDeterminism: boolean };
  withBlame: WithBlame;
  closed: boolean;
  update: (runId: string, change: (ctx: RunContext) => void) => Promise<void>;
  warn: (error: unknown) => void;
}

export class Functions {
  readonly instances: Instances;
  /** How many turns wait for the event loop to go round. */
  pausing = 0;
  /** By run and frame: why this worker's code does not match. */
  private readonly mismatches: LRUCache<string, string>;

  constructor(private readonly host: Host) {
    const { clock } = host.store;
    this.instances = new Instances(clock);
    this.mismatches = new LRUCache({ max: 10_000, ttl: 60_000, ttlResolution: 0, perf: clock });
  }

  /** For `UpdateOptions`. @param own The workflow task whose job this is. */
  run(ctx: RunContext, own?: number): Promise<void> | undefined {
    if (ctx.run.tasks.some(({ kind }) => kind === "workflow")) return this.runAll(ctx, own);
    this.instances.forgetIfParked(ctx);
    return undefined;
  }

  private async runAll(ctx: RunContext, own?: number): Promise<void> {
    const left = new Set<number>();
    const isDue = (task: Task): task is WorkflowTask =>
      task.kind === "workflow" && !left.has(task.id) && (task.id === own || this.isWorthTrying(ctx, task));
    for (let task; (task = ctx.run.tasks.find(isDue));) {
      const [due, turn] = [task, await this.takeTurn(ctx, frameOf(ctx, task))];
      if (typeof turn !== "string" && !("error" in turn)) {
        transition(ctx, () => recordTurn(ctx, due, turn, this.host.resources.catalog.providers));
        continue;
      }
      left.add(task.id);
      // Another worker may have the code, so only the task's own job tells people.
      if (task.id !== own) continue;
      if (typeof turn === "string") transition(ctx, () => markUnserved(ctx, due.id, turn));
      else {
        const line = { run_id: ctx.run.id, workflow: task.step, stack: stackOf(turn.error) };
        this.host.resources.log.warn(line, "workflow suspended");
        transition(ctx, () => suspendTurn(ctx, due, causeOf(turn.error)));
      }
    }
    this.instances.forgetIfParked(ctx);
  }

  /** What the function does next, or else why this worker's code cannot go on with the run. It changes no record. */
  async takeTurn(ctx: RunContext, frame: CodeFrame): Promise<Turn | Defect | string> {
    const version = ctx.machine.planOf(frame).workflow.code?.version ?? "";
    const workflow = this.host.resources.handlers.workflows.find(
      (own) => own.id === frame.workflow && own.version === version,
    );
    if (!workflow) return `no running worker has version ${version} of its code; list that beside the new one`;
    const key = `${ctx.run.id} ${frame.id}`;
    const turn = this.mismatches.get(key) ?? (await this.runFunction(ctx, frame, workflow));
    if (typeof turn === "string" && !this.mismatches.has(key)) this.mismatches.set(key, turn);
    return turn;
  }

  private async runFunction(
    ctx: RunContext,
    frame: CodeFrame,
    workflow: CheckedWorkflow,
  ): Promise<Turn | Defect | string> {
    const { cells, run } = ctx;
    const { withBlame, resources } = this.host;
    const instance = this.instances.find(ctx, frame) ?? new Instance(workflow, origins.get(cells, frame.id));
    const blame: Blame = (error, _, isHandled = () => false) => instance.uncaught.push({ error, isHandled });
    const mismatch = await withBlame(blame, () => replay(instance, cells, frame));
    this.instances.forget(ctx, frame);
    if (mismatch && !mismatch.made && isDefect(instance.fault?.error)) return { error: instance.fault?.error };
    if (mismatch)
      return `its code does not match the record: ${describeMismatch(mismatch, cells, frame)}. ${NEW_VERSION}. ${NO_CLOCK}`;

    // Node tells of a rejection that nothing has handled only when it is done with all promises.
    if (instance.returned) {
      this.pausing++;
      await nextLoop();
      this.pausing--;
    }
    const turn = await endTurn(instance, frame);
    if ("error" in turn) return turn;
    const second =
      resources.checksDeterminism && isDueForCheck(frame.history) && new Instance(workflow, instance.origin);
    const difference = second && (await withBlame(ignore, () => checkTurn(second, cells, frame, turn.calls)));
    if (difference)
      return `its code does not do the same twice: ${describeMismatch(difference, cells, frame)}. ${NO_CLOCK}`;
    const refusal = turn.continuation && (await this.whyNotContinue(ctx, frame, turn.continuation));
    if (refusal) return { error: defect(`flow.continueAsNew: ${refusal}`, "invalid_workflow") };
    const lacking = turn.calls.map(({ call }) => call.step.workflowId).find((name) => name && this.isNewer(ctx, name));
    if (lacking) return `its code now invokes '${lacking}', which is newer than the run. ${NEW_VERSION}`;
    const mistake = !turn.ending && mistakeIn(ctx, turn, resources.catalog.providers);
    if (mistake) return { error: defect(mistake, "invalid_workflow") };
    const unsure =
      instance.origin.checksRaces && !turn.ending && unsureLoser(ctx, frame, turn, resources.catalog.providers);
    if (unsure)
      return `it cannot be told whether its call '${unsure}' has lost a Promise.race or Promise.any. ${USE_RACE}`;

    instance.onStray = this.strayHandler(run.id, frame);
    if (!turn.ending && instance.seen === frame.history.outcomes) this.instances.keep(ctx, frame, instance);
    if (turn.ending && "failure" in turn.ending && turn.ending.failure.storeAs === null) {
      const stack = stackOf(instance.fault?.error);
      resources.log.warn({ run_id: run.id, workflow: frame.workflow, stack }, "workflow failed");
    }
    return turn;
  }

  private async whyNotContinue({ run }: RunContext, frame: CodeFrame, input: JsonObject): Promise<string | undefined> {
    if (frame.id !== ROOT_FRAME || run.item)
      return "a nested run or an item cannot continue, since its caller may have to undo it; return, and have the caller go on";
    const { catalog, handlers } = this.host.resources;
    const { version } = catalog.workflows.find(({ name }) => name === frame.workflow)?.code ?? {};
    const schema = handlers.workflows.find((own) => own.id === frame.workflow && own.version === version)?.input;
    const error = schema && (await parseStored(schema, input)).error;
    return error && `version ${version ?? ""} does not take it: ${describeIssues(error, "input")}`;
  }

  /** It holds nothing of the run, which may be parked by the time that it is called. */
  private strayHandler(runId: string, { workflow }: CodeFrame): Instance["onStray"] {
    const { host } = this;
    return (error) => {
      if (!host.closed) host.update(runId, (ctx) => tellOfStray(ctx, workflow, messageOf(error))).catch(host.warn);
    };
  }

  private isNewer({ machine }: RunContext, workflow: string): boolean {
    return (
      !machine.program.find(workflow) && this.host.resources.catalog.workflows.some(({ name }) => name === workflow)
    );
  }

  /** Beside other steps the commit may well be overtaken, and what the instance was told with it. Then a long replay is due. */
  private isWorthTrying(ctx: RunContext, task: WorkflowTask): boolean {
    const { run, tasksBefore } = ctx;
    if (frameOf(ctx, task).history.outcomes <= SHORT_HISTORY) return true;
    return !run.tasks.some(({ kind, id }) => kind === "work" && id <= tasksBefore) && !this.instances.wasOvertaken(ctx);
  }
}
