// `x-concurrency`, and the `concurrency` of an `x-for-each`. Each limit is a semaphore whose waiters are served in order.
// A run asks for its slots one after another, keyed ones first, so that waiting for one key delays no other.
import { absenceInKeys } from "../engine/absent.js";
import type { Fault } from "../engine/faults.js";
import { admit, refuseFrame } from "../engine/frames.js";
import { lookupIn } from "../engine/scope.js";
import { ROOT_FRAME, type Frame } from "../engine/state.js";
import { resolveTemplate, type Lookup } from "../language/resolve.js";
import { digest } from "../util/digest.js";
import type { Json } from "../util/json.js";
import { newTask, type RunContext } from "./context.js";
import { isOver, type Item, type Run, type Slot } from "./run.js";

type Semaphore = Pick<Slot, "line" | "limit" | "key">;

/** A free slot comes at once, and an item that gave up its slot in the list for that would wait behind all the others. */
const KEEP_ITEM_SLOT_MS = 1000;

export function itemSemaphoreOf({ run, task }: Pick<Item, "run" | "task">): string {
  return `${run}-t${task}`;
}

export function parseItemSemaphore(name: string): Pick<Item, "run" | "task"> {
  const [run = "", task] = name.split("-t");
  return { run, task: Number(task) };
}

function inputsOf({ cells, machine }: RunContext, frame: Frame): Lookup {
  return lookupIn(cells, machine.planOf(frame), frame.id, -1);
}

function semaphoresOf(ctx: RunContext, frame: Frame): Semaphore[] {
  const { machine, run } = ctx;
  const own = machine.planOf(frame).workflow.limits.map(({ limit, key: template }): Semaphore & { keyed: boolean } => {
    const key: Json = template && resolveTemplate(template, inputsOf(ctx, frame));
    // Customer 7 and customer "7" are one customer.
    const named = [frame.workflow, template, typeof key === "number" ? String(key) : key];
    return { line: digest(named).slice(0, 24), limit, key, keyed: template !== null };
  });
  const ordered = [...own.filter(({ keyed }) => keyed), ...own.filter(({ keyed }) => !keyed)].map(
    ({ keyed, ...semaphore }) => semaphore,
  );
  return frame.id === ROOT_FRAME && run.item ? [...ordered, itemSemaphore(run.item)] : ordered;
}

function itemSemaphore(item: Item): Semaphore {
  return { line: itemSemaphoreOf(item), limit: item.concurrency, key: null };
}

function slotIn({ tickets }: Run, frame: number, { line }: Semaphore): Slot | undefined {
  return tickets.find((slot) => slot.frame === frame && slot.line === line);
}

function requestSlot(ctx: RunContext, frame: Frame, semaphore: Semaphore): void {
  const { item, tickets, tasks } = ctx.run;
  const task = newTask(ctx, frame.workflow, frame);
  const isNewItem = item && !frame.admitted && tickets.length === 0 && semaphore.line === itemSemaphoreOf(item);
  tickets.push({ ...semaphore, id: task.id, frame: frame.id, granted: false });
  const dueAt = item && frame.id !== ROOT_FRAME ? ctx.now + KEEP_ITEM_SLOT_MS : null;
  tasks.push({ ...task, kind: "place", dueAt, ...(isNewItem && { jobless: true }) });
}

/** Lets in one frame that has all its slots, or has it ask for the next. False when there is nothing to do. */
export function admitNext(ctx: RunContext): boolean {
  const { run, machine } = ctx;
  for (const frame of run.engine.frames.filter(({ admitted }) => !admitted)) {
    const lacking = semaphoresOf(ctx, frame).find((semaphore) => !slotIn(run, frame.id, semaphore)?.granted);
    if (!lacking && !hasItemSlot(run)) continue;
    const absence = absenceInKeys(machine.program, frame.workflow, inputsOf(ctx, frame));
    if (absence) refuseFrame(machine, frame, absence);
    else if (!lacking) admit(machine, frame);
    else if (isHeldByParkedParts([run], lacking)) refuseFrame(machine, frame, deadlockFault(frame.workflow));
    else if (!slotIn(run, frame.id, lacking)) requestSlot(ctx, frame, lacking);
    else continue;
    return true;
  }
  return false;
}

/** A deferred nested run goes on only when the whole run has parked, which it never would while it waits behind it. */
function isHeldByParkedParts(runs: Run[], { line, limit }: Semaphore): boolean {
  const held = runs.flatMap(({ tickets, engine }) =>
    tickets.filter(
      (slot) =>
        slot.line === line && slot.granted && engine.frames.some(({ id, parked }) => parked && id === slot.frame),
    ),
  );
  return held.length >= limit;
}

/** The slots of an `x-concurrency` that an item waits for. */
export function awaitedByItem({ item, tickets }: Run): Slot[] {
  return item ? tickets.filter(({ line, granted }) => !granted && line !== itemSemaphoreOf(item)) : [];
}

/** The same for an item, and the runs above it. */
export function refuseDeadlocked({ run, machine }: RunContext, above: Run[]): void {
  for (const slot of awaitedByItem(run)) {
    const frame = machine.frame(slot.frame);
    if (frame && isHeldByParkedParts([...above, run], slot)) refuseFrame(machine, frame, deadlockFault(frame.workflow));
  }
}

function deadlockFault(workflow: string): Fault {
  const message = `workflow '${workflow}' would wait for ever for a slot that a deferred part of this same run holds; let its gated step wait in place, or start all its runs from one x-for-each`;
  return { code: "R402", message, reason: "refused" };
}

/** False when the run no longer wants the slot. Safe to apply twice. */
export function grant({ run }: RunContext, id: number): boolean {
  const slot = run.tickets.find((slot) => slot.id === id);
  if (!slot) return false;
  slot.granted = true;
  run.tasks = run.tasks.filter((task) => task.id !== id);
  return true;
}

/** An item that parks gives up its slot in the list, and needs another before a decision can take effect. */
export function hasItemSlot({ item, tickets }: Run): boolean {
  return !item || tickets.some(({ line, granted }) => line === itemSemaphoreOf(item) && granted);
}

/** All that the run can do is wait for a nested run's slot. Another item may have that, and need a slot in the list. */
export function isHeldUp({ tickets, tasks, approvals }: Run): boolean {
  return (
    tickets.some(({ granted, frame }) => !granted && frame !== ROOT_FRAME) &&
    tasks.every(({ kind, dueAt }) => kind === "approval" || (kind === "place" && dueAt === null)) &&
    approvals.every(({ status, action }) => status === "pending" || action === null)
  );
}

/** @param undoing A slot is held until any rollback has ended, which a failed undo has not. */
export function releaseSlots(ctx: RunContext, undoing: boolean): void {
  const { run, machine } = ctx;
  const own = run.item && itemSemaphore(run.item);
  const needsItemSlot = !run.parked && !isHeldUp(run) && run.endedAt === null;
  const keeps = ({ frame, line, granted }: Slot): boolean => {
    if (line === own?.line && !needsItemSlot) return false;
    return machine.frame(frame) !== undefined || (granted && (undoing || run.undoing.stuck.length > 0));
  };
  const released = new Set(run.tickets.filter((slot) => !keeps(slot)).map(({ id }) => id));
  run.tickets = run.tickets.filter(({ id }) => !released.has(id));
  if (released.size > 0) run.tasks = run.tasks.filter(({ id }) => !released.has(id));

  const root = machine.frame(ROOT_FRAME);
  if (own && root?.admitted && needsItemSlot && !isOver(run) && !slotIn(run, ROOT_FRAME, own))
    requestSlot(ctx, root, own);
}
