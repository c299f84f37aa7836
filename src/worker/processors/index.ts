import { QUEUES } from "../../store/keys.js";
import type { Processor } from "../context.js";
import { processEvent } from "./event.js";
import { processForEach } from "./for-each.js";
import { processRun } from "./run.js";
import { processTick } from "./schedule.js";
import { processWait } from "./wait.js";
/** By queue. The queues of steps and rollbacks have users' names in theirs, and go to `processTask`. */
export const PROCESSORS = new Map<string, Processor>([
  [QUEUES.runs, processRun],
  [QUEUES.nested, processRun],
  [QUEUES.forEach, processForEach],
  [QUEUES.approvals, processWait],
  [QUEUES.waits, processWait],
  [QUEUES.events, processEvent],
  [QUEUES.triggers, processTick],
]);
