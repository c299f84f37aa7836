import { randomBytes, randomUUID } from "node:crypto";
import { Cells } from "../engine/cells.js";
import { InvoqError } from "../errors.js";
import { NO_EDITION, type Edition } from "../host/catalog.js";
import type { Batch } from "../host/fans.js";
import { Host } from "../host/host.js";
import { createRun, start, type Invocation } from "../host/lifecycle.js";
import { transition } from "../host/transition.js";
import { digest } from "../language/digest.js";
import { commit, type Along } from "./commit.js";
import { runJob } from "./job-shape.js";
import { serveLine } from "./lines.js";
import { Refused } from "./records.js";
import type { Store } from "./store.js";
import { NOTHING, writesOf } from "./writes.js";

// Without i, l, o and u, which are misread.
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";

function newRunId(): string {
  return `run_${Array.from(randomBytes(16), (byte) => ALPHABET.charAt(byte % 32)).join("")}`;
}

function fingerprintOf({ workflow, input }: Invocation): string {
  return digest([workflow, input]).slice(0, 32);
}

/**
 * Resolves once Redis has the run. `created` is false when the caller's id already had one.
 * The store's clock must have been read from Redis.
 * @param options `alone` throws `Refused` while another run of the same trigger is in progress.
 */
export async function enqueue(
  store: Store,
  invocation: Invocation,
  { alone = false } = {},
): Promise<{ runId: string; created: boolean }> {
  const { connection, keys, clock } = store;
  await store.checkFormat();
  const runId = newRunId();
  const cells = new Cells(new Map(), true);
  const host = new Host(createRun(runId, invocation, cells, clock.now()), cells, NO_EDITION, 0);
  const { guards, commands } = reservation(store, invocation, runId);
  if (alone) guards.push({ command: ["SCARD", keys.inProgress(invocation.trigger ?? "")], expected: "0" });
  const writes = [...writesOf(keys, host, JSON.stringify(host.run), NOTHING), ...commands];

  if (
    (await commit(connection, { key: keys.run(runId), rev: 0, token: randomUUID(), guards, commands: writes })) ===
    "refused"
  ) {
    const earlier = await findEarlier(store, invocation);
    if (earlier !== null) {
      // The first attempt may have ended at the wait for replicas.
      if (store.replicas.wanted > 0) await store.replicas.confirmed(earlier);
      return { runId: earlier, created: false };
    }
    if (alone) throw new Refused();
    // Retention has just freed the id.
    return enqueue(store, invocation);
  }
  // The run is accepted. If its job cannot be added now, the sweep adds it.
  await store.jobs.add(runJob(host)).catch(store.warn);
  return { runId: await replicated(store, runId), created: true };
}

async function replicated({ replicas }: Store, runId: string): Promise<string> {
  if (replicas.wanted === 0 || (await replicas.confirmed(runId))) return runId;
  throw new InvoqError("unavailable", `a failover of Redis has lost run ${runId}; send it again with the same id`);
}

/** Makes and starts the items of an `x-for-each`, which join their lines in this order. Safe to do twice. */
export async function createItems(
  store: Store,
  edition: Edition,
  items: Batch["items"],
  maxParallel: number | null,
): Promise<void> {
  const { connection, keys, clock, jobs } = store;
  const hosts = items.map(({ id, invocation }) => {
    const cells = new Cells(new Map(), true);
    const host = new Host(createRun(id, invocation, cells, clock.now()), cells, edition, 0);
    transition(host, () => start(host, maxParallel));
    return host;
  });
  const changes = hosts.map((host) => {
    const commands = writesOf(keys, host, JSON.stringify(host.run), NOTHING);
    return commit(connection, { key: keys.run(host.run.id), rev: 0, token: randomUUID(), guards: [], commands });
  });
  await Promise.all(changes);
  await Promise.all(hosts.map((host) => jobs.add(runJob(host))));
  const lines = new Set(hosts.flatMap(({ run }) => run.tickets.map(({ line }) => line)));
  await Promise.all([...lines].map((line) => serveLine(store, line)));
}

function reservation({ keys }: Store, invocation: Invocation, runId: string): Along {
  if (!invocation.key) return { guards: [], commands: [] };
  const key = keys.dedupe(invocation.key);
  return {
    guards: [{ command: ["EXISTS", key], expected: "0" }],
    commands: [["SET", key, `${runId} ${fingerprintOf(invocation)}`]],
  };
}

/** The run that the caller's id stands for. Throws if that run was asked for something else. */
export async function findEarlier({ connection, keys }: Store, invocation: Invocation): Promise<string | null> {
  const { key } = invocation;
  const stored = key ? await connection.use((redis) => redis.get(keys.dedupe(key))) : null;
  const [runId, fingerprint] = stored?.split(" ") ?? [];
  if (runId === undefined || fingerprint === fingerprintOf(invocation)) return runId ?? null;
  const taken = `the id ${JSON.stringify(key)} belongs to ${runId}`;
  throw new InvoqError("conflict", `${taken}, which has another workflow or input; use a new id`);
}
