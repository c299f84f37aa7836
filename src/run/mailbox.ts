// The messages that are sent to one run. Each is kept in its record, until a function of the run receives it.
import { answer } from "../engine/answer.js";
import { Table, type Cells } from "../engine/cells.js";
import { isLost, isUpToDate } from "../engine/holds.js";
import { note, type At } from "../engine/machine.js";
import type { Plan } from "../engine/program.js";
import { routeOf } from "../engine/routes.js";
import { ROOT_FRAME } from "../engine/state.js";
import { InvoqError } from "../errors.js";
import { digest } from "../util/digest.js";
import { hint } from "../util/suggest.js";
import { taskFor, timestamp, type RunContext } from "./context.js";
import { alert } from "./inbox.js";
import { isContinuing, isOver, type KeptMessage, type Mail, type Mailbox, type Message, type Run } from "./run.js";

const MOST_UNREAD = 1000;
const MOST_UNREAD_BYTES = 16 * 2 ** 20;

/** By their numbers. */
const mail = new Table<KeptMessage>("mail");

/** Why the message would be refused, or null. @param plans Of the run's workflow. The first that declares the type decides. */
export function problemWithMessage(plans: Plan[], { type, data }: Message): string | null {
  const name = plans[0]?.workflow.name ?? "";
  if (!plans[0]?.workflow.code?.messages) return null;
  const check = plans.map(({ messageChecks }) => messageChecks.get(type)).find(Boolean);
  const declared = plans.flatMap(({ messageChecks }) => [...messageChecks.keys()]);
  if (!check) return `workflow '${name}' takes no message '${type}'; ${hint(type, [...new Set(declared)], "it takes")}`;
  const flaw = check(data);
  return flaw && `workflow '${name}' checks its '${type}' messages, and ${flaw}`;
}

/** All runs that one caller's id stands for, one after another, share it. */
export function mailboxNameOf({ mailbox, key, id }: Pick<Run, "mailbox" | "key" | "id">): string {
  return mailbox?.name ?? digest(key === null ? id : [key]).slice(0, 32);
}

export function acceptMessage({ run, cells, machine, now }: RunContext, message: Message): void {
  if (isOver(run) && !isContinuing(run)) {
    const [state, when] =
      run.endedAt === null ? ["is over and being undone", " once it has ended"] : [`has ended ${run.status}`, ""];
    const fix = run.retriedBy
      ? `send it to its retry, ${run.retriedBy}`
      : `invoke with a message starts a new run${when}`;
    throw new InvoqError("conflict", `run ${run.id} ${state}, so it takes no message; ${fix}`);
  }
  const { unread } = keep(run, cells, { ...message, sent_at: timestamp(now) });
  if (unread.length > MOST_UNREAD || unread.reduce((sum, { bytes }) => sum + bytes, 0) > MOST_UNREAD_BYTES) {
    const limit = `${MOST_UNREAD} unread messages, or ${MOST_UNREAD_BYTES / 2 ** 20} MiB of them`;
    const fix = "send it again once the run has received some";
    throw new InvoqError("conflict", `the mailbox of run ${run.id} is full: it holds ${limit}; ${fix}`);
  }
  machine.note("message_sent", ROOT_FRAME, null, { type: message.type, sender: message.sender });
  const receivers = machine.active().filter(typesAwaitedAt);
  if (receivers.some((at) => typesAwaitedAt(at)?.includes(message.type))) return;
  for (const { frame } of receivers) if (frame.history) frame.history.hasMail = true;
}

function typesAwaitedAt(at: At): string[] | undefined {
  const { pending } = at.pass;
  return pending?.kind === "AwaitMessage" && !isLost(at) ? pending.types : undefined;
}

function keep(run: Run, cells: Cells, message: KeptMessage): Mailbox {
  const mailbox = (run.mailbox ??= { name: mailboxNameOf(run), count: 0, unread: [] });
  const number = mailbox.count++;
  mail.set(cells, number, message);
  if (message.route === undefined)
    mailbox.unread.push({ number, type: message.type, bytes: Buffer.byteLength(JSON.stringify(message.data)) });
  return mailbox;
}

export function awaitMessage(ctx: RunContext, at: At, types: string[]): void {
  note(at, "message_awaited", { types });
  ctx.run.tasks.push({ ...taskFor(ctx, at), kind: "message" });
}

/** Gives one message to the first call that waits for it. False if there is none. */
export function deliverMessage({ run: { mailbox }, cells, machine }: RunContext): boolean {
  if (!mailbox?.unread.length) return false;
  for (const at of machine.active()) {
    const types = typesAwaitedAt(at);
    if (!types || !isUpToDate(at)) continue;
    const oldest = mailbox.unread.find(({ type }) => types.includes(type));
    if (!oldest) continue;
    const { type, data, sender } = mail.update(cells, oldest.number, { route: routeOf(at) });
    mailbox.unread = mailbox.unread.filter((other) => other !== oldest);
    note(at, "message_received", { type, sender });
    answer(at, { kind: "Output", value: { type, data, sender } });
    return true;
  }
  return false;
}

export function unreadMessages({ run, cells }: RunContext): KeptMessage[] {
  const numbers = run.mailbox?.unread.map(({ number }) => number) ?? [];
  return mail.findAll(cells, numbers).filter((message) => message !== undefined);
}

/** Empties the mailbox, for the run that continues this one. */
export function takeUnread(ctx: RunContext): Mail | undefined {
  const { mailbox } = ctx.run;
  if (!mailbox) return undefined;
  const messages = unreadMessages(ctx);
  for (const { number } of mailbox.unread.splice(0)) mail.delete(ctx.cells, number);
  return { name: mailbox.name, count: mailbox.count, messages };
}

/** Nobody sends a message again, so a retry has those unread whose calls it makes anew. Needs the whole record. */
export function mailForRetry(
  { run: { mailbox }, cells }: RunContext,
  isReused: (route: string) => boolean,
): Mail | undefined {
  const messages = mail
    .entries(cells)
    .sort(([one], [other]) => Number(one) - Number(other))
    .map(([, { route, ...message }]) => (route !== undefined && isReused(route) ? { ...message, route } : message));
  return mailbox && { name: mailbox.name, count: mailbox.count, messages };
}

export function inheritMail(run: Run, cells: Cells, { name, count, messages }: Mail): void {
  run.mailbox = { name, count: count - messages.length, unread: [] };
  for (const message of messages) keep(run, cells, message);
}

export function tellOfUnread(ctx: RunContext): void {
  const { id, engine, status, mailbox } = ctx.run;
  if (!mailbox?.unread.length) return;
  const types = [...new Set(mailbox.unread.map(({ type }) => `'${type}'`))].slice(0, 5);
  const message = `Run ${id} of '${engine.workflow}' ended ${status} with unread messages (${mailbox.unread.length}): ${types.join(", ")}. "invoq runs show ${id}" has them.`;
  alert(ctx, { severity: "error", source: "run", message, needs_person: true }, ["unread", engine.workflow, types]);
}

/** A run that continues on a later version may have mail which nothing there will ever receive. */
export function tellOfUndeclared(ctx: RunContext): void {
  const { id, engine, mailbox } = ctx.run;
  const plan = ctx.machine.program.find(engine.workflow);
  if (!plan?.workflow.code?.messages) return;
  for (const type of new Set(mailbox?.unread.map(({ type }) => type))) {
    if (plan.messageChecks.has(type)) continue;
    const message = `Run ${id} of '${engine.workflow}' has unread '${type}' messages, which its version no longer takes. "invoq runs show ${id}" has them.`;
    alert(ctx, { severity: "error", source: "run", message, needs_person: true }, [
      "undeclared",
      engine.workflow,
      type,
    ]);
  }
}
