// What a reply amounts to, whichever protocol brought it.
import type { Check } from "../language/schemas/json-schema.js";
import { sideEffectsIn } from "../run/calls/calls.js";
import { marksFailure, mayMarkFailure } from "../run/calls/error-field.js";
import { asShown } from "../run/calls/mask.js";
import type { Failed, Outcome } from "../run/tasks/outcomes.js";
import { member, type Json } from "../util/json.js";
import type { Reply } from "./protocol.js";
import type { Secrets } from "./secrets/secrets.js";

const MESSAGE_CHARACTERS = 1000;
const EXCERPT_CHARACTERS = 300;

export function heedErrorField(reply: Reply, field: string | undefined): Reply {
  if (field === undefined) return reply;
  const unchecked = `so its "${field}" cannot be checked`;
  if (reply.kind === "unusable")
    return { ...reply, kind: "error", message: `${reply.message}, ${unchecked}`, retry: false };
  if (reply.kind !== "ok" && reply.kind !== "accepted") return reply;
  if (marksFailure(reply.body, field)) return { ...reply, kind: "error", message: `its reply has "${field}" set` };
  if (reply.text === undefined || !mayMarkFailure(reply.text, field)) return reply;
  return { ...reply, kind: "error", message: `its reply is broken JSON, ${unchecked}` };
}

export function heedSchema(reply: Reply, check: Check | null, schema = "its output_schema"): Reply {
  if (reply.kind !== "ok") return reply;
  const breach = check?.(reply.body);
  return breach ? { kind: "error", message: `it broke ${schema} (${breach})`, body: reply.body } : reply;
}

/** Secrets are hidden before anything is shortened, or a part of one could be left. */
export function outcomeOf(reply: Reply, secrets: Secrets): Outcome {
  const mask = secrets.mask(reply.kind === "ok" || reply.kind === "accepted" ? "result" : "failure");
  const body = reply.body === undefined ? undefined : mask.hide(reply.body);
  // A rollback is given even what could not be read.
  const output = body === undefined && reply.text !== undefined ? mask.hide({ text: reply.text }) : body;
  const stderr = "stderr" in reply && reply.stderr ? end(secrets.hideInTail(reply.stderr), EXCERPT_CHARACTERS) : "";
  const sideEffects = sideEffectsIn(body);
  const failure = (reason: string, message: string, { retry = true, acted = true } = {}): Failed => {
    const said = start(mask.hideInText(message), MESSAGE_CHARACTERS) + explanationIn(asShown(body ?? null));
    const whole = stderr ? `${said}; stderr: ${stderr}` : said;
    return { kind: "failure", reason, message: whole, retry, acted, output, sideEffects };
  };
  switch (reply.kind) {
    case "ok":
    case "accepted":
      return { kind: reply.kind === "ok" ? "success" : "accepted", output: body ?? null, sideEffects };
    case "unusable":
      // That limit is invoq's, so the agent has done nothing wrong.
      if (reply.isTooLarge) return { ...failure("invalid_output", reply.message, { retry: false }), isDefect: true };
      return failure("agent_error", reply.message, { retry: false });
    case "error":
      return { ...failure("agent_error", reply.message, reply), retryAfterMs: reply.retryAfterMs };
    case "refused":
      return failure("unreachable", `it was not sent, because ${reply.message}`, { retry: false, acted: false });
    case "unreachable":
      return failure("unreachable", `it could not be reached (${reply.message})`, { acted: false });
    case "lost":
      return failure("outcome_unknown", `no answer came (${reply.message})`);
  }
}

function explanationIn(body: Json): string {
  const error = member(body, "error");
  const texts = [error, member(error, "message"), ...["message", "text", "result"].map((name) => member(body, name))];
  const said = texts.find((text) => typeof text === "string");
  return said ? `: ${start(said, EXCERPT_CHARACTERS)}` : "";
}

function start(text: string, length: number): string {
  return inOneLine(text.trimStart().slice(0, length));
}

function end(text: string, length: number): string {
  return inOneLine(text.trimEnd().slice(-length));
}

/** Also drops half a character that a cut has left. */
function inOneLine(text: string): string {
  return text.replaceAll(/[\s\p{Cc}\p{Surrogate}]+/gu, " ").trim();
}
