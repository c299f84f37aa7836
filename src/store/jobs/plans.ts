// The jobs that a run should have. A run is a job; its steps, nested runs, waits and rollbacks are its children.
import type { Job } from "bullmq";
import { z } from "zod";
import { stepKeyOf } from "../../engine/machine.js";
import { ROOT_FRAME, stepInputs } from "../../engine/state.js";
import { DEFAULT_QUEUE } from "../../run/catalog.js";
import type { RunContext } from "../../run/context.js";
import type { LockHolder, Run, Task } from "../../run/run.js";
import { scope } from "../../run/scope.js";
import { ownerOf } from "../../run/tasks/inline.js";
import { stepOf } from "../../run/tasks/tasks.js";
import { wakeTimeOf } from "../../run/transition.js";

/** Children never share a queue with the run above them: draining a queue would delete that run's job. */
export const QUEUES = {
  runs: "runs",
  nested: "nested-runs",
  fans: "for-each",
  approvals: "approvals",
  waits: "waits",
  events: "events",
  triggers: "triggers",
  webhooks: "webhooks",
  steps: (queue: string): string => (queue === DEFAULT_QUEUE ? "steps" : `steps.${queue}`),
  rollbacks: (queue: string): string => (queue === DEFAULT_QUEUE ? "rollbacks" : `rollbacks.${queue}`),
};

/** BullMQ's due times lose precision far ahead, so a longer wait rings early and is put off again. */
const LONGEST_DELAY_MS = 365 * 86_400_000;

export const frameData = z.object({ run: z.string(), frame: z.int() });
/** `reads` names the cells that the job will need, to save it a round trip. `since` is when its run's turn began. */
export const taskData = z.object({
  run: z.string(),
  task: z.int(),
  reads: z.array(z.string()).optional(),
  since: z.number().optional(),
});
export type TaskData = z.output<typeof taskData>;

export const eventData = z.object({
  id: z.string(),
  type: z.string(),
  event: z.record(z.string(), z.json()),
  principal: z.string(),
  scope: scope.optional(),
});
export type EventData = z.output<typeof eventData>;
/** `held` is the due time of a firing that waits for the run before it. */
export const tickData = z.object({ trigger: z.string(), held: z.number().optional() });

export const webhookData = z.object({ body: z.string() });

export interface JobAddress {
  queue: string;
  id: string;
}

export interface JobPlan extends JobAddress {
  name: string;
  data: z.infer<typeof frameData | typeof taskData | typeof eventData | typeof tickData>;
  delayMs: number;
  parent: JobPlan | null;
}

export function jobIdOf(runId: string, task: number): string {
  return `${runId}-t${task}`;
}

export function addressOf({ queue, id }: JobAddress): string {
  return `${queue}/${id}`;
}

export function holderOf({ queueName, id = "", token = "" }: Job): LockHolder {
  return { address: addressOf({ queue: queueName, id }), lock: token };
}

export function parseAddress(address: string): JobAddress {
  const [queue = "", id = ""] = address.split("/");
  return { queue, id };
}

export function delayUntil(time: number | null, now: number): number {
  return Math.max(0, Math.min((time ?? Infinity) - now, LONGEST_DELAY_MS));
}

/** It has no delay, which BullMQ would count on the producer's clock. The worker puts off a run that is not due. */
export function runJob({ run }: Pick<RunContext, "run">): JobPlan {
  const { id, agent, engine, item, endedAt } = run;
  const parent = item &&
    endedAt === null && {
      queue: QUEUES.fans,
      id: jobIdOf(item.run, item.task),
      name: engine.workflow,
      data: { run: item.run, task: item.task },
      delayMs: 0,
      parent: null,
    };
  const data = { run: id, frame: ROOT_FRAME };
  return {
    queue: QUEUES.runs,
    id,
    name: agent ?? engine.workflow,
    data,
    delayMs: 0,
    parent: parent || null,
  };
}

function queueOf(task: Task): string {
  if (task.kind === "work") return QUEUES.steps(task.queue);
  if (task.kind === "undo") return QUEUES.rollbacks(task.queue);
  if (task.kind === "fan" || task.kind === "halt") return QUEUES.fans;
  return task.kind === "approval" ? QUEUES.approvals : QUEUES.waits;
}

function delayOf(ctx: RunContext, task: Task): number {
  // A wait's first delivery looks for events that came before it.
  if (["work", "event", "fan", "halt"].includes(task.kind)) return 0;
  return delayUntil(task.kind === "undo" ? task.notBefore : wakeTimeOf(ctx, task), ctx.now);
}

export function taskJob(ctx: RunContext, task: Task, since?: number): JobPlan {
  const run = ctx.run.id;
  const parent = task.frames.reduce((parent, { id: frame, workflow: name }): JobPlan => {
    return { queue: QUEUES.nested, id: `${run}-f${frame}`, name, data: { run, frame }, delayMs: 0, parent };
  }, runJob(ctx));
  const at = task.kind === "work" && stepOf(ctx, task);
  const data = { run, task: task.id, ...(at && { reads: [stepInputs.key(stepKeyOf(at))], since }) };
  return {
    queue: queueOf(task),
    id: jobIdOf(run, task.id),
    name: task.step,
    data,
    delayMs: delayOf(ctx, task),
    parent,
  };
}

/** The jobs that a transition has left with nothing to deliver, other than the one that made it. */
export function retiredJobs(run: Run, before: { tasks: Task[]; status: string | null }, own?: number): JobAddress[] {
  // Removing a fan's job would take its items' jobs with it.
  const gone = before.tasks.filter(
    (was) => was.id !== own && was.kind !== "fan" && !ownerOf(was) && !run.tasks.some(({ id }) => id === was.id),
  );
  const neverStarted = before.status === "pending" && run.endedAt !== null && run.startedAt === null;
  return [
    ...gone.map((task) => ({ queue: queueOf(task), id: jobIdOf(run.id, task.id) })),
    ...(neverStarted ? [{ queue: QUEUES.runs, id: run.id }] : []),
  ];
}
