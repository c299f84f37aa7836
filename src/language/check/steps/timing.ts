import { parseDuration } from "../../../util/duration.js";
import type { Retry, Step, Wait } from "../../model.js";
import { pacedRetry } from "../../plain-step.js";
import { expectAbsent, readBlock } from "../block.js";
import type { StepScope } from "../references/scope.js";
import { compileReference, sortedEntries } from "../references/template.js";
import type { Site } from "../site.js";
import { bindingOf, type Draft } from "../workflows/outline.js";
import * as shapes from "../../shapes.js";

export function compileTiming(scope: StepScope): Pick<Step, "timeoutMs" | "delayMs" | "retry" | "wait"> {
  const { block, parallelGroup } = scope.step;
  const { features } = scope.context;
  features.needs(block.at("wait"), "wait@1");
  features.needs(block.at("delay"), "wait@1");
  if (parallelGroup !== null) expectAbsent(block.at("delay"), "is not allowed in a parallel group");

  const timeoutMs = readTimeout(scope.step);
  return {
    timeoutMs,
    delayMs: parseDuration(block.get("delay") ?? ""),
    retry: compileRetry(scope.step),
    wait: compileWait(block.at("wait"), timeoutMs, scope),
  };
}

function compileRetry({ block, capability }: Draft): Retry {
  const retry = block.at("retry").value === null ? null : readBlock(block.at("retry"), shapes.retry);
  const [max, backoff] = [retry?.get("max"), retry?.get("backoff")];
  const given = readBlock(block.at("x-retry"), shapes.retryPacing);
  if (!given) return { max: max ?? 0, backoff: backoff ?? "none" };

  const ms = (name: "initial" | "max_delay" | "for"): number | null => parseDuration(given.get(name) ?? "");
  const pacing = { initial: ms("initial"), maxDelay: ms("max_delay"), for: ms("for"), jitter: given.get("jitter") };
  // An invoke may be given its count in `options`.
  if (max === undefined && !given.at("for").present && capability !== "invoke") {
    const fix = 'Add "for: 10m" here, or "retry: { max: 5 }" to the step.';
    given.site.report("S304", "This does not say how long to go on retrying.", fix);
  }
  return pacedRetry(max, backoff, pacing);
}

function readTimeout({ block }: Draft): number | null {
  const site = block.at("timeout");
  const waits = block.at("wait").present;
  const text = block.get("timeout");
  if (waits && (site.value ?? null) === null) {
    site.report("S304", 'A step that waits requires a "timeout".', 'Say how long it may wait, as in "timeout: 1h".');
  }
  if (typeof text !== "string") return null;
  const timeoutMs = parseDuration(text);
  if (timeoutMs === null) {
    const message = `"${text}" is not a duration, so this timeout cannot be enforced.`;
    site.report(waits ? "S303" : "W614", message, "Write it like 30s, 5m, 2h or PT1H30M.");
  }
  return timeoutMs;
}

function compileWait(site: Site, timeoutMs: number | null, scope: StepScope): Wait | null {
  const wait = readBlock(site, shapes.wait);
  if (!wait) return null;
  checkCanWait(scope.step, site);
  return {
    eventType: wait.get("event_type") ?? "",
    sourceKind: wait.get("source_kind") ?? null,
    correlate: sortedEntries(wait.at("correlate"), (member) => compileReference(member, scope.before)),
    liveness: readLiveness(wait.at("liveness"), timeoutMs),
  };
}

function checkCanWait(step: Draft, site: Site): void {
  if (step.capability === "delegate") {
    expectAbsent(site.at("correlate").at("task_id"), "is added by a waiting delegate itself");
  } else if (step.capability === "synchronize") {
    const { value: agents } = bindingOf(step, "agents");
    if (Array.isArray(agents) && agents.length >= 2 && shapes.areDistinct(agents)) return;
    site.report("S303", "A synchronize step waits for two or more different agents.", 'Bind "agents" to such a list.');
  } else if (step.capability !== "receive") {
    expectAbsent(site, "fits only receive, delegate and synchronize");
  }
}

function readLiveness(site: Site, timeoutMs: number | null): Wait["liveness"] {
  const liveness = readBlock(site, shapes.liveness);
  if (!liveness) return null;
  const interval = liveness.get("interval") ?? "";
  const intervalMs = parseDuration(interval) ?? 0;
  const failureThreshold = liveness.get("failure_threshold") ?? 3;
  if (timeoutMs !== null && intervalMs * failureThreshold >= timeoutMs) {
    const message = `The wait times out before ${failureThreshold} intervals of ${interval} can pass in silence.`;
    site.report("S303", message, 'Shorten "interval", lower "failure_threshold" or lengthen "timeout".');
  }
  return { mode: liveness.get("mode") ?? "push", interval, intervalMs, failureThreshold };
}
