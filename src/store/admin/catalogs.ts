// Published catalogs. A version never changes, so each is read once.
import { z } from "zod";
import { Table } from "../../engine/cells.js";
import { InvoqError } from "../../errors.js";
import { CatalogVersion, NO_CATALOG, type Catalog } from "../../run/catalog.js";
import { digest } from "../../util/digest.js";
import type { Clock } from "../clock.js";
import { FORMAT, type Keys } from "../keys.js";
import type { Connection } from "../redis/connection.js";
import { NOW, Script, text } from "../redis/scripts.js";

const CACHED_EDITIONS = 32;

const catalogs = new Table<Catalog>("catalog");

// A version that Redis has seen stays where it is, so that a restarting old worker cannot undo a deploy.
const publish = new Script(
  text,
  `${NOW}
local current, versions, body, format, replaced = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local version, catalog, expected = ARGV[5], ARGV[6], ARGV[7]
local was = redis.call('GET', current)
if expected ~= 'any' and expected ~= (was or '') then return false end
redis.call('SET', body, catalog)
redis.call('SET', format, ${FORMAT})
local unseen = redis.call('ZADD', versions, 'NX', now, version) == 1
local is = (unseen or expected == 'any' or not was) and version or was
redis.call('SET', current, is)
redis.call('ZADD', replaced, 'NX', now, version, now, was or version)
redis.call('ZREM', replaced, is)
return is`,
);

const readCurrent = new Script(z.tuple([z.number(), text]), `${NOW} return { now, redis.call('GET', KEYS[1]) }`);

export function versionOf(catalog: Catalog): string {
  return digest(catalog).slice(0, 16);
}

/** A catalog without workflows is known by its agents. */
function isSameApplication(current: Catalog, next: Catalog): boolean {
  const namesIn = ({ workflows, agents }: Catalog): string[] =>
    current.workflows.length > 0 ? workflows.map(({ name }) => name) : agents.map(({ id }) => id);
  const known = new Set(namesIn(current));
  return known.size === 0 || namesIn(next).some((name) => known.has(name));
}

function unrelated(namespace: string, { workflows, agents }: Catalog): InvoqError {
  const names = workflows.length > 0 ? workflows.map(({ name }) => name) : agents.map(({ id }) => id);
  const cause = `this catalog shares no workflow with the current one in namespace '${namespace}' (${names.slice(0, 5).join(", ")})`;
  const fix = `give another application its own --namespace, or replace the current catalog with "invoq publish"`;
  return new InvoqError("invalid_catalog", `${cause}; ${fix}`);
}

export class Catalogs {
  private readonly editions = new Map<string, CatalogVersion>();

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keys,
    private readonly clock: Clock,
  ) {}

  /** Returns the version that is current afterwards. Without `force`, it refuses to replace another application's. */
  async publish(catalog: Catalog, { force = false } = {}): Promise<string> {
    const { connection, keys } = this;
    const version = versionOf(catalog);
    const current = force ? null : await this.current();
    if (current && !isSameApplication(current.catalog, catalog)) {
      // An earlier version replaces nothing, and its runs may need a worker that has it.
      const seen = await connection.use((redis) => redis.zscore(keys.versions, version));
      if (seen === null) throw unrelated(keys.namespace, current.catalog);
    }
    const places = [keys.versions, keys.catalog(version), keys.format, keys.replaced];
    const expected = current ? (current.version ?? "") : "any";
    const is = await publish.run(connection, keys.current, [...places, version, JSON.stringify(catalog), expected]);
    return is ?? this.publish(catalog);
  }

  async current(): Promise<CatalogVersion> {
    const [now, version] = await readCurrent.run(this.connection, this.keys.current, []);
    this.clock.sync(now);
    return this.get(version);
  }

  async get(version: string | null): Promise<CatalogVersion> {
    if (version === null) return NO_CATALOG;
    const cached = this.editions.get(version);
    if (cached) return cached;
    const stored = await this.connection.use((redis) => redis.get(this.keys.catalog(version)));
    if (stored === null) {
      throw new InvoqError(
        "incompatible",
        `catalog version ${version} is missing from Redis; publish that catalog again`,
      );
    }
    const catalogVersion = new CatalogVersion(version, catalogs.decode(stored));
    await catalogVersion.program.prepare();
    if (this.editions.size >= CACHED_EDITIONS) this.editions.clear();
    this.editions.set(version, catalogVersion);
    return catalogVersion;
  }
}
