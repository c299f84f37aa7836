// `x-concurrency`, and the turns of an `x-for-each`. Each limit is a line in Redis, whose first runs hold its places.
// A run joins its lines one after another, keyed ones first, so that waiting for one key delays no other.
import { absenceInKeys } from "../engine/absent.js";
import { admit, refuseFrame } from "../engine/frames.js";
import { lookupIn } from "../engine/scope.js";
import { ROOT_FRAME, type Fault, type Frame } from "../engine/state.js";
import { resolveTemplate, type Lookup } from "../language/resolve.js";
import { digest } from "../util/digest.js";
import type { Json } from "../util/json.js";
import type { RunContext } from "./context.js";
import { isOver } from "./lifecycle.js";
import type { Item, Run, Slot } from "./run.js";
import { newTask } from "./tasks/tasks.js";

type Line = Pick<Slot, "line" | "limit" | "key">;

/** A free place comes at once, and an item that gave up its turn for that would go to the back of the line. */
const KEEP_TURN_MS = 1000;

export function itemSemaphoreOf({ run, task }: Pick<Item, "run" | "task">): string {
  return `${run}-t${task}`;
}

export function parseItemSemaphore(line: string): Pick<Item, "run" | "task"> {
  const [run = "", task] = line.split("-t");
  return { run, task: Number(task) };
}

function inputsOf({ cells, machine }: RunContext, frame: Frame): Lookup {
  return lookupIn(cells, machine.planOf(frame), frame.id, -1);
}

function linesOf(ctx: RunContext, frame: Frame): Line[] {
  const { machine, run } = ctx;
  const own = machine.planOf(frame).workflow.limits.map(({ limit, key: template }): Line & { keyed: boolean } => {
    const key: Json = template && resolveTemplate(template, inputsOf(ctx, frame));
    // Customer 7 and customer "7" are one customer.
    const named = [frame.workflow, template, typeof key === "number" ? String(key) : key];
    return { line: digest(named).slice(0, 24), limit, key, keyed: template !== null };
  });
  const ordered = [...own.filter(({ keyed }) => keyed), ...own.filter(({ keyed }) => !keyed)].map(
    ({ keyed, ...line }) => line,
  );
  return frame.id === ROOT_FRAME && run.item ? [...ordered, turnOf(run.item)] : ordered;
}

function turnOf(item: Item): Line {
  return { line: itemSemaphoreOf(item), limit: item.concurrency, key: null };
}

function ticketFor({ tickets }: Run, frame: number, { line }: Line): Slot | undefined {
  return tickets.find((ticket) => ticket.frame === frame && ticket.line === line);
}

function join(ctx: RunContext, frame: Frame, line: Line): void {
  const task = newTask(ctx, frame.workflow, frame);
  ctx.run.tickets.push({ ...line, id: task.id, frame: frame.id, granted: false });
  const dueAt = ctx.run.item && frame.id !== ROOT_FRAME ? ctx.now + KEEP_TURN_MS : null;
  ctx.run.tasks.push({ ...task, kind: "place", dueAt });
}

/** Lets in one frame that has all its places, or has it join its next line. False when there is nothing to do. */
export function admitNext(ctx: RunContext): boolean {
  const { run, machine } = ctx;
  for (const frame of run.engine.frames.filter(({ admitted }) => !admitted)) {
    const lacking = linesOf(ctx, frame).find((line) => !ticketFor(run, frame.id, line)?.granted);
    if (!lacking && !hasItemSlot(run)) continue;
    const absence = absenceInKeys(machine.program, frame.workflow, inputsOf(ctx, frame));
    if (absence) refuseFrame(machine, frame, absence);
    else if (!lacking) admit(machine, frame);
    else if (isHeldByParkedPart(ctx, lacking)) refuseFrame(machine, frame, deadlockFault(frame.workflow));
    else if (!ticketFor(run, frame.id, lacking)) join(ctx, frame, lacking);
    else continue;
    return true;
  }
  return false;
}

/** A deferred nested run goes on only when the whole run has parked, which it never would while it waits behind it. */
function isHeldByParkedPart({ run, machine }: RunContext, { line, limit }: Line): boolean {
  const held = run.tickets.filter(
    (ticket) => ticket.line === line && ticket.granted && machine.frame(ticket.frame)?.parked,
  );
  return held.length >= limit;
}

export function deadlockFault(workflow: string): Fault {
  const message = `workflow '${workflow}' would wait for ever for a place that a deferred part of this same run holds; let its gated step wait in place, or start all its runs from one x-for-each`;
  return { code: "R402", message, reason: "refused" };
}

/** False when the run no longer has the ticket. Safe to apply twice. */
export function grant({ run }: RunContext, id: number): boolean {
  const ticket = run.tickets.find((ticket) => ticket.id === id);
  if (!ticket) return false;
  ticket.granted = true;
  run.tasks = run.tasks.filter((task) => task.id !== id);
  return true;
}

/** An item that parks gives up its turn, and needs another before a decision can take effect. */
export function hasItemSlot({ item, tickets }: Run): boolean {
  return !item || tickets.some(({ line, granted }) => line === itemSemaphoreOf(item) && granted);
}

/** All that the run can do is wait for a nested run's place. Its holder may be another item, in need of a turn. */
export function isHeldUp({ tickets, tasks, approvals }: Run): boolean {
  return (
    tickets.some(({ granted, frame }) => !granted && frame !== ROOT_FRAME) &&
    tasks.every(({ kind, dueAt }) => kind === "approval" || (kind === "place" && dueAt === null)) &&
    approvals.every(({ status, action }) => status === "pending" || action === null)
  );
}

/** @param undoing A place is held until any undoing has ended, which a failed undo has not. */
export function releaseSlots(ctx: RunContext, undoing: boolean): void {
  const { run, machine } = ctx;
  const turn = run.item && turnOf(run.item);
  const needsTurn = !run.parked && !isHeldUp(run) && run.endedAt === null;
  const keeps = ({ frame, line, granted }: Slot): boolean => {
    if (line === turn?.line && !needsTurn) return false;
    return machine.frame(frame) !== undefined || (granted && (undoing || run.undoing.stuck.length > 0));
  };
  const released = new Set(run.tickets.filter((ticket) => !keeps(ticket)).map(({ id }) => id));
  run.tickets = run.tickets.filter(({ id }) => !released.has(id));
  if (released.size > 0) run.tasks = run.tasks.filter(({ id }) => !released.has(id));

  const root = machine.frame(ROOT_FRAME);
  if (turn && root?.admitted && needsTurn && !isOver(run) && !ticketFor(run, ROOT_FRAME, turn)) join(ctx, root, turn);
}
