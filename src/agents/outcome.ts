// What a reply amounts to, whichever protocol brought it.
import { sideEffectsIn } from "../host/calls.js";
import type { Failed, Outcome } from "../host/outcomes.js";
import type { Check } from "../json-schema.js";
import { member, type Json } from "../language/json.js";
import type { Reply } from "./protocol.js";
import type { Secrets } from "./secrets.js";

const MESSAGE_CHARACTERS = 1000;
const EXCERPT_CHARACTERS = 300;
const NO_ERROR = new Set(["null", "false", "0", '""', "[]", "{}"]);

/** Some agents signal success whatever happened, and tell of a failure in a member of the reply. */
export function heedErrorField(reply: Reply, field: string | undefined): Reply {
  if (field === undefined || (reply.kind !== "ok" && reply.kind !== "accepted")) return reply;
  if (NO_ERROR.has(JSON.stringify(member(reply.body, field)))) return reply;
  return { kind: "error", message: `its reply has "${field}" set`, body: reply.body };
}

export function heedSchema(reply: Reply, check: Check | null): Reply {
  if (reply.kind !== "ok") return reply;
  const breach = check?.(reply.body);
  return breach ? { kind: "error", message: `it broke its output_schema (${breach})`, body: reply.body } : reply;
}

/** Secrets are hidden before anything is shortened, or a part of one could be left. */
export function outcomeOf(reply: Reply, secrets: Secrets): Outcome {
  const body = "body" in reply && reply.body !== undefined ? secrets.hide(reply.body) : undefined;
  const stderr = "stderr" in reply ? end(secrets.hideInTail(reply.stderr ?? ""), EXCERPT_CHARACTERS) : "";
  const failure = (reason: string, message: string, { retry = true, acted = true } = {}): Failed => {
    const said = start(secrets.hideInText(message), MESSAGE_CHARACTERS) + explanationIn(body);
    const whole = stderr ? `${said}; stderr: ${stderr}` : said;
    return { kind: "failure", reason, message: whole, retry, acted, output: body, sideEffects: sideEffectsIn(body) };
  };
  switch (reply.kind) {
    case "ok":
    case "accepted":
      return {
        kind: reply.kind === "ok" ? "success" : "accepted",
        output: body ?? null,
        sideEffects: sideEffectsIn(body),
      };
    case "unusable":
      return failure("agent_error", reply.message, { retry: false });
    case "error":
      return failure("agent_error", reply.message, reply);
    case "refused":
      return failure("unreachable", `it was not sent, because ${reply.message}`, { retry: false, acted: false });
    case "unreachable":
      return failure("unreachable", `it could not be reached (${reply.message})`, { acted: false });
    case "lost":
      return failure("outcome_unknown", `no answer came (${reply.message})`);
  }
}

function explanationIn(body: Json | undefined): string {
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
