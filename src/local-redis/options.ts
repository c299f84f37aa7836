export type Say = (line: string) => void;

export interface LocalRedisOptions {
  /** Where the data lives. It is kept after `stop`. By default, a temporary folder that is removed. */
  dir?: string;
  /** By default, a free one. */
  port?: number;
  /** More arguments for redis-server, such as `["--appendfsync", "always"]`. */
  args?: string[];
  /** Hears of slow work, such as a download. By default it writes to stderr. */
  say?: Say;
}

export interface LocalRedis {
  url: string;
  port: number;
  /** Resolves once the server is gone. Safe to call again. */
  stop(): Promise<void>;
}

/** Redis holds the only copy of every run, so it logs each write and never evicts a key. */
export const DURABLE_SETTINGS = ["--appendonly", "yes", "--maxmemory-policy", "noeviction"];

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
