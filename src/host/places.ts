// `x-concurrency`, and the turns of an `x-for-each`. Each limit is a line in Redis, whose first runs hold its places.
// A run joins its lines one after another, keyed ones first, so that waiting for one key delays no other.
import { admit, refuseFrame } from "../engine/frames.js";
import { lookupIn } from "../engine/scope.js";
import { ROOT_FRAME, type Frame } from "../engine/state.js";
import { digest } from "../language/digest.js";
import type { Json } from "../language/json.js";
import { resolveTemplate } from "../language/resolve.js";
import type { Host } from "./host.js";
import { isOver } from "./lifecycle.js";
import type { Item, Run, Ticket } from "./run.js";
import { newTask } from "./tasks.js";

type Line = Pick<Ticket, "line" | "limit" | "key">;

export function fanLineOf({ run, task }: Pick<Item, "run" | "task">): string {
  return `${run}-t${task}`;
}

function linesOf({ cells, machine, run }: Host, frame: Frame): Line[] {
  const plan = machine.planOf(frame);
  const own = plan.workflow.limits.map(({ limit, key: template }): Line & { keyed: boolean } => {
    const key: Json = template && resolveTemplate(template, lookupIn(cells, plan, frame.id, -1));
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
  return { line: fanLineOf(item), limit: item.concurrency, key: null };
}

function ticketFor({ tickets }: Run, frame: number, { line }: Line): Ticket | undefined {
  return tickets.find((ticket) => ticket.frame === frame && ticket.line === line);
}

function join(host: Host, frame: Frame, line: Line): void {
  const task = newTask(host, frame.workflow, frame);
  host.run.tickets.push({ ...line, id: task.id, frame: frame.id, granted: false });
  host.run.tasks.push({ ...task, kind: "place" });
}

/** Lets in one frame that has all its places, or has it join its next line. False when there is nothing to do. */
export function admitNext(host: Host): boolean {
  const { run, machine } = host;
  for (const frame of run.engine.frames.filter(({ admitted }) => !admitted)) {
    const lacking = linesOf(host, frame).find((line) => !ticketFor(run, frame.id, line)?.granted);
    if (!lacking) admit(machine, frame);
    else if (isHeldByParkedPart(host, lacking)) refuseOwnPlace(host, frame);
    else if (!ticketFor(run, frame.id, lacking)) join(host, frame, lacking);
    else continue;
    return true;
  }
  return false;
}

/** A deferred nested run goes on only when the whole run has parked, which it never would while it waits behind it. */
function isHeldByParkedPart({ run, machine }: Host, { line }: Line): boolean {
  return run.tickets.some((ticket) => ticket.line === line && ticket.granted && machine.frame(ticket.frame)?.parked);
}

function refuseOwnPlace({ machine }: Host, frame: Frame): void {
  const message = `workflow '${frame.workflow}' would wait for ever for a place that a deferred part of this same run holds; let its gated step wait in place, or use x-for-each`;
  refuseFrame(machine, frame, { code: "R402", message, reason: "refused" });
}

/** False when the run no longer has the ticket. Safe to apply twice. */
export function grant({ run }: Host, id: number): boolean {
  const ticket = run.tickets.find((ticket) => ticket.id === id);
  if (!ticket) return false;
  ticket.granted = true;
  run.tasks = run.tasks.filter((task) => task.id !== id);
  return true;
}

/** An item that parks gives up its turn, and needs another before a decision can take effect. */
export function hasTurn({ item, tickets }: Run): boolean {
  return !item || tickets.some(({ line, granted }) => line === fanLineOf(item) && granted);
}

/** @param undoing A place is held until any undoing has ended. */
export function releasePlaces(host: Host, undoing: boolean): void {
  const { run, machine } = host;
  const turn = run.item && turnOf(run.item);
  const keeps = ({ frame, line, granted }: Ticket): boolean => {
    if (line === turn?.line && run.parked) return false;
    return machine.frame(frame) !== undefined || (granted && undoing && run.endedAt === null);
  };
  const released = new Set(run.tickets.filter((ticket) => !keeps(ticket)).map(({ id }) => id));
  run.tickets = run.tickets.filter(({ id }) => !released.has(id));
  if (released.size > 0) run.tasks = run.tasks.filter(({ id }) => !released.has(id));

  const root = machine.frame(ROOT_FRAME);
  if (turn && root?.admitted && !run.parked && !isOver(run) && !ticketFor(run, ROOT_FRAME, turn))
    join(host, root, turn);
}
