// The jobs of events and webhooks have no record behind them, so their data holds users' values.
import { upgradeEventJob, upgradeWebhookJob } from "../../migrations/values.js";
import { Stored } from "../../store/codec.js";
import { eventJobData, webhookData, type EventData } from "../../store/job-queue.js";
import type { RunStore } from "../../store/run-store.js";

interface WebhookData {
  body: string;
  /** The run that the body tells of. */
  run: string;
}

const events = new Stored<EventData>();

export function encodeEventJob(store: RunStore, sent: EventData): { sent: string } {
  return { sent: events.encode(store, sent) };
}

export function decodeEventJob(store: RunStore, data: unknown): EventData {
  return events.decode(store, eventJobData.parse(upgradeEventJob(data)).sent);
}

export function encodeWebhookJob({ codec }: RunStore, { body, run }: WebhookData): WebhookData {
  return { body: codec.encode(body), run };
}

export function decodeWebhookJob({ codec }: RunStore, data: unknown): WebhookData {
  const { body, run } = webhookData.parse(upgradeWebhookJob(data));
  return { body: codec.decode(body), run };
}
