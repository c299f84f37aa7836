// `x-concurrency`, and the `concurrency` of an `x-for-each`. Each limit is a semaphore whose waiters are served in order.
// A run asks for its slots one after another, keyed ones first, so that waiting for one key delays no other.
import { absenceInKeys } from "../engine/absent.js";
import type { Fault } from "../engine/faults.js";
import { admit, refuseFrame } from "../engine/frames.js";
import { withDefaults } from "../engine/inputs.js";
import type { At } from "../engine/machine.js";
import { lookupIn } from "../engine/scope.js";
import { frameInputs, ROOT_FRAME, type Frame } from "../engine/state.js";
import type { Workflow } from "../language/model.js";
import { resolveTemplate, type Lookup } from "../language/resolve.js";
import { digest } from "../util/digest.js";
import { member, type Json } from "../util/json.js";
import { newTask, type RunContext } from "./context.js";
import { effects, type Effect } from "./rollback/effects.js";
import { isContinuing, isOver, type Item, type Run, type Semaphore, type Slot } from "./run.js";
import { isThreadSlot, needsThread } from "./threads/thread.js";

/** A free slot comes at once, and an item that gave up its slot in the list for that would wait behind all the others. */
const KEEP_ITEM_SLOT_MS = 1000;
/** In place of a frame, for a slot that the rollback has asked for. */
const ROLLBACK = -1;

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

function limitsOf({ name, limits }: Workflow, inputs: Lookup): Semaphore[] {
  const ordered = [...limits.filter(({ key }) => key !== null), ...limits.filter(({ key }) => key === null)];
  return ordered.map(({ limit, key: template }) => {
    const key: Json = template && resolveTemplate(template, inputs);
    // Customer 7 and customer "7" are one customer.
    const named = [name, template, typeof key === "number" ? String(key) : key];
    return { line: digest(named).slice(0, 24), limit, key };
  });
}

function semaphoresOf(ctx: RunContext, frame: Frame): Semaphore[] {
  const { machine, run } = ctx;
  const own = limitsOf(machine.planOf(frame).workflow, inputsOf(ctx, frame));
  return frame.id === ROOT_FRAME && run.item ? [...own, itemSemaphore(run.item)] : own;
}

/** Those of the nested runs that the step is in, outermost first. An effect keeps them, since it outlives these runs. */
export function semaphoresAbove({ run, machine }: RunContext, { frame }: At): Semaphore[] | undefined {
  const isAbove = (slot: Slot): boolean => {
    const holder = slot.frame === ROOT_FRAME ? undefined : machine.frame(slot.frame);
    return holder !== undefined && frame.trail.startsWith(holder.trail);
  };
  const slots = run.tickets.filter(isAbove);
  return slots.length > 0 ? slots.map(({ line, limit, key }) => ({ line, limit, key })) : undefined;
}

/** An undo needs the slots that its effect had. This asks for the next that it lacks, and is true once it has them all. */
export function takeSlotsToUndo(ctx: RunContext, { semaphores = [], items, step }: Effect): boolean {
  const { run, machine, cells } = ctx;
  // The run that continues this one has its slots, and may keep them for ever.
  const workflow = run.status === "continued" ? undefined : machine.program.find(run.engine.workflow)?.workflow;
  const inputs: Lookup = (name) =>
    workflow ? member(withDefaults(workflow, frameInputs.get(cells, ROOT_FRAME)), name) : null;
  const needed = [...(workflow ? limitsOf(workflow, inputs) : []), ...semaphores];
  const lacking = needed.find(({ line }) => !run.tickets.some((slot) => slot.line === line && slot.granted));
  if (!lacking && !items) return true;

  // It is about to wait, itself or through its items. Any other slot that it kept meanwhile could deadlock it.
  const kept = new Set(needed.slice(0, lacking && needed.indexOf(lacking)).map(({ line }) => line));
  if (run.item) kept.add(itemSemaphoreOf(run.item));
  const isAsked = (slot: Slot): boolean => slot.frame === ROLLBACK && slot.line === lacking?.line;
  keepSlots(
    run,
    (slot) => machine.frame(slot.frame) !== undefined || isThreadSlot(slot) || kept.has(slot.line) || isAsked(slot),
  );
  if (lacking && !run.tickets.some(isAsked)) {
    const task = newTask(ctx, step);
    run.tickets.push({ ...lacking, id: task.id, frame: ROLLBACK, granted: false });
    run.tasks.push({ ...task, kind: "place" });
  }
  return !lacking;
}

/** Whether the rollback waits for a slot while a nested run beside it has one. Their holders may be waiting for each other. */
export function waitsBesideHolder({ run, machine, cells }: RunContext): boolean {
  const [next] = run.undoing.queue;
  if (next === undefined || !run.tickets.some(({ frame, granted }) => frame === ROLLBACK && !granted)) return false;
  const { trail } = effects.get(cells, next);
  return run.tickets.some(({ frame, granted }) => granted && !trail.startsWith(machine.frame(frame)?.trail ?? "/"));
}

function keepSlots(run: Run, keeps: (slot: Slot) => boolean): void {
  const released = new Set(run.tickets.filter((slot) => !keeps(slot)).map(({ id }) => id));
  run.tickets = run.tickets.filter(({ id }) => !released.has(id));
  if (released.size > 0) run.tasks = run.tasks.filter(({ id }) => !released.has(id));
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

/** A run keeps those slots of the run before that it would ask for first. Keeping any other could deadlock it. */
export function inheritSlots(ctx: RunContext, before: string, slots: Slot[]): void {
  const { run, machine } = ctx;
  const root = machine.frame(ROOT_FRAME);
  for (const semaphore of root ? semaphoresOf(ctx, root) : []) {
    const held = slots.find(({ line }) => line === semaphore.line);
    if (!held) return;
    const takenFrom = { run: before, id: held.id, limit: held.limit };
    if (!slotIn(run, ROOT_FRAME, semaphore))
      run.tickets.push({ ...semaphore, id: ++run.counts.tasks, frame: ROOT_FRAME, granted: true, takenFrom });
  }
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
export function refuseDeadlocked(ctx: RunContext, above: Run[]): void {
  const { run, machine } = ctx;
  for (const slot of awaitedByItem(run).filter((slot) => isHeldByParkedParts([...above, run], slot))) {
    const frame = machine.frame(slot.frame);
    // An undo cannot be refused, and nothing is at work beside it.
    if (slot.frame === ROLLBACK) grant(ctx, slot.id);
    else if (frame) refuseFrame(machine, frame, deadlockFault(frame.workflow));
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
  const isRollingBack = undoing || run.undoing.stuck.length > 0;
  keepSlots(run, (slot) => {
    const { frame, line, granted } = slot;
    if (isThreadSlot(slot)) return needsThread(ctx, slot);
    if (line === own?.line && !needsItemSlot) return false;
    if (frame === ROOT_FRAME && isContinuing(run)) return true;
    return machine.frame(frame) !== undefined || (isRollingBack && (granted || frame === ROLLBACK));
  });

  const root = machine.frame(ROOT_FRAME);
  if (own && root?.admitted && needsItemSlot && !isOver(run) && !slotIn(run, ROOT_FRAME, own))
    requestSlot(ctx, root, own);
}
