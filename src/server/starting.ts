// What a token may start, by name or through an event trigger.
import type { Client } from "../client/client.js";
import { eventOf, type EventOptions } from "../client/events.js";
import { InvoqError } from "../errors.js";
import { approvalBypassed } from "../host/behind-approval.js";
import { member } from "../language/json.js";
import type { Workflow } from "../language/model.js";
import type { Principal } from "./access.js";
import { Refusal } from "./refusal.js";

export async function checkMayStart(client: Client, caller: Principal, workflow: string): Promise<void> {
  refuse(objectionTo(caller, workflow, caller.workflows ? [] : await publishedWorkflows(client)));
}

export async function checkMaySend(
  client: Client,
  caller: Principal,
  ...sent: [type: string, data: unknown, options: EventOptions]
): Promise<void> {
  const { type, event } = eventOf(0, ...sent);
  const kind = member(member(event, "source"), "kind");
  const workflows = await publishedWorkflows(client);
  for (const { name, triggers } of workflows) {
    const fires = triggers.some(
      (trigger) => trigger.kind === "event" && trigger.eventType === type && (trigger.sourceKind ?? kind) === kind,
    );
    if (fires) refuse(objectionTo(caller, name, workflows), `the event would start '${name}', but `);
  }
}

async function publishedWorkflows(client: Client): Promise<Workflow[]> {
  const workflows = await client.tokens.publishedWorkflows();
  if (workflows) return workflows;
  const cause = "no catalog is published yet, so what this token may start is not known";
  throw new Refusal(503, "unavailable", `${cause}; start a worker or run "invoq publish", and try again`);
}

function objectionTo({ workflows: listed }: Principal, name: string, workflows: Workflow[]): string | null {
  if (listed) return listed.includes(name) ? null : `this token may start only '${listed.join("', '")}'`;
  const gated = approvalBypassed(workflows, name);
  if (!gated) return null;
  const subject = gated.workflow === name ? `'${name}'` : `'${name}' may invoke '${gated.workflow}', which`;
  const fix = `start '${gated.caller}', or use a token made with --workflows ${name}`;
  return `workflow ${subject} is behind the approval of step '${gated.step}' in '${gated.caller}'; ${fix}`;
}

function refuse(objection: string | null, preface = ""): void {
  if (objection !== null) throw new InvoqError("forbidden", preface + objection);
}
