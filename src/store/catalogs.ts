// Published catalogs. A version never changes, so each is read once.
import { z } from "zod";
import { Table } from "../engine/cells.js";
import { InvoqError } from "../errors.js";
import { Edition, NO_EDITION, type Catalog } from "../host/catalog.js";
import { digest } from "../language/digest.js";
import type { Clock } from "./clock.js";
import type { Connection } from "./connection.js";
import { FORMAT, type Keys } from "./keys.js";
import { NOW, Script, text } from "./scripts.js";

const CACHED_EDITIONS = 32;

const catalogs = new Table<Catalog>("catalog");

// A version that Redis has seen stays where it is, so that a restarting old worker cannot undo a deploy.
const publish = new Script(
  z.string(),
  `${NOW}
local current, versions, body, version, replaced = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[7]
redis.call('SET', body, ARGV[4])
redis.call('SET', ARGV[6], ${FORMAT}, 'NX')
local unseen = redis.call('ZADD', versions, 'NX', now, version) == 1
local was = redis.call('GET', current)
  local is = (unseen or ARGV[5] == 'force' or not was) and version or was
  redis.call('SET', current, is)
  redis.call('ZADD', replaced, 'NX', now, version, now, was or version)
  redis.call('ZREM', replaced, is)
  return is`,
);

const readCurrent = new Script(z.tuple([z.number(), text]), `${NOW} return { now, redis.call('GET', KEYS[1]) }`);

export function versionOf(catalog: Catalog): string {
  return digest(catalog).slice(0, 16);
}

export class Catalogs {
  private readonly editions = new Map<string, Edition>();

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keys,
    private readonly clock: Clock,
  ) {}

  /** Returns the version that is current afterwards. */
  publish(catalog: Catalog, { force = false } = {}): Promise<string> {
    const version = versionOf(catalog);
    const args = [
      this.keys.versions,
      this.keys.catalog(version),
      version,
      JSON.stringify(catalog),
      force ? "force" : "",
    ];
    return publish.run(this.connection, this.keys.current, [...args, this.keys.format, this.keys.replaced]);
  }

  async current(): Promise<Edition> {
    const [now, version] = await readCurrent.run(this.connection, this.keys.current, []);
    this.clock.sync(now);
    return this.get(version);
  }

  async get(version: string | null): Promise<Edition> {
    if (version === null) return NO_EDITION;
    const cached = this.editions.get(version);
    if (cached) return cached;
    const stored = await this.connection.use((redis) => redis.get(this.keys.catalog(version)));
    if (stored === null) {
      throw new InvoqError(
        "incompatible",
        `catalog version ${version} is missing from Redis; publish that catalog again`,
      );
    }
    const edition = new Edition(version, catalogs.decode(stored));
    await edition.program.prepare();
    if (this.editions.size >= CACHED_EDITIONS) this.editions.clear();
    this.editions.set(version, edition);
    return edition;
  }
}
