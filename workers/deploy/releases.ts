// Stands in for a hosting platform: of a service's releases, the latest is live.
import { z } from "zod";
import { Ledger } from "../shop/ledger.js";

/** It names a folder, so it holds nothing that a path could be made of. */
export const serviceName = z.string().regex(/^[a-z0-9-]+$/);

const release = z.object({ serial: z.int(), version: z.string() });

export class Releases {
  private readonly ledger: Ledger;

  constructor(service: string, root?: string) {
    this.ledger = new Ledger(`releases/${service}`, root);
  }

  private async latest(): Promise<z.output<typeof release> | undefined> {
    const releases = z.array(release).parse(await this.ledger.entries());
    return releases.toSorted((a, b) => a.serial - b.serial).at(-1);
  }

  async live(): Promise<string | null> {
    return (await this.latest())?.version ?? null;
  }

  async add(key: string, version: string): Promise<void> {
    const serial = ((await this.latest())?.serial ?? 0) + 1;
    await this.ledger.add(key, { serial, version });
  }

  withdraw(key: string): Promise<void> {
    return this.ledger.remove(key);
  }
}
