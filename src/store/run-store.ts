import { z } from "zod";
import { InvoqError } from "../errors.js";
import { parse, passedOn } from "../util/options.js";
import { maxValueBytes } from "../util/values.js";
import { Catalogs } from "./admin/catalogs.js";
import { Clock } from "./clock.js";
import { DEFAULT_NAMESPACE, FORMAT, Keys } from "./keys.js";
import { Channels } from "./redis/channels.js";
import { Connection, DEFAULT_REDIS_URL, type RedisTarget, type Role } from "./redis/connection.js";
import { Jobs } from "./redis/queue.js";
import { Replicas } from "./redis/replicas.js";
import { Recent } from "./runs/cache.js";
import { Records } from "./runs/update.js";

export interface StoreOptions {
  /** Default: `REDIS_URL`, else Redis on this machine. */
  redis?: RedisTarget | undefined;
  /** Default: `INVOQ_NAMESPACE`, else `default`. Namespaces share nothing. */
  namespace?: string | undefined;
  /** How many replicas must have a run before it is acknowledged, and a claim before its effect starts. Default: `INVOQ_REPLICAS`, else 0. */
  replicas?: number | undefined;
}

export const storeOptions = { redis: passedOn, namespace: passedOn, replicas: passedOn };

const replicaCount = z.coerce.number({ error: "give a whole number, from 0 up" }).int().min(0);

/** One namespace in one Redis. */
export class RunStore {
  readonly keys: Keys;
  readonly connection: Connection;
  readonly clock = new Clock();
  readonly catalogs: Catalogs;
  readonly jobs: Jobs;
  readonly channels: Channels;
  readonly replicas: Replicas;
  readonly recent = new Recent(this.clock);
  readonly records = new Records(this);
  /** Hears of failures that something else will make good. */
  warn: (error: unknown) => void = () => undefined;

  private formatChecked = false;

  /** @param retentionMs A worker's, for the runs that it closes. */
  constructor(
    { redis, namespace, replicas }: StoreOptions,
    role: Role,
    readonly retentionMs?: number,
  ) {
    // A faulty setting stops the process here, rather than fail its steps.
    maxValueBytes();
    const target = redis ?? (process.env.REDIS_URL || DEFAULT_REDIS_URL);
    this.keys = new Keys(namespace ?? (process.env.INVOQ_NAMESPACE || DEFAULT_NAMESPACE));
    const wanted = parse(replicaCount, replicas ?? process.env.INVOQ_REPLICAS ?? 0, "replicas (INVOQ_REPLICAS)");
    this.replicas = new Replicas(wanted, target, this.keys);
    this.connection = new Connection(target, role);
    this.catalogs = new Catalogs(this.connection, this.keys, this.clock);
    this.jobs = new Jobs(this.connection, this.keys);
    this.channels = new Channels(target);
  }

  /** Refuses data that a later release wrote. */
  async checkFormat(): Promise<void> {
    if (this.formatChecked) return;
    const format = await this.connection.use((redis) => redis.get(this.keys.format));
    if (format !== null && !(Number(format) <= FORMAT)) {
      const found = `namespace '${this.keys.namespace}' is stored in format ${format}`;
      throw new InvoqError(
        "incompatible",
        `${found}, and this release of invoq reads up to format ${FORMAT}; upgrade invoq`,
      );
    }
    this.formatChecked = true;
  }

  async close(): Promise<void> {
    this.connection.close();
    this.channels.close();
    this.replicas.close();
    await this.jobs.close();
  }
}
