// Stands in for a payment provider and a mail service: a folder with one file for each thing done.
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Verdict } from "invoq";

export class Ledger {
  private readonly folder: string;

  constructor(name: string, root = process.env.EXAMPLE_DATA ?? ".invoq/example") {
    this.folder = join(root, name);
  }

  private fileOf(key: string): string {
    return join(this.folder, encodeURIComponent(key));
  }

  async add(key: string, entry: object): Promise<void> {
    await mkdir(this.folder, { recursive: true });
    await writeFile(this.fileOf(key), JSON.stringify(entry));
  }

  /** What a `reconcile` answers. */
  verdictOn<Output>(key: string, output: Output): Verdict<Output> {
    return existsSync(this.fileOf(key)) ? { outcome: "happened", output } : { outcome: "not_happened" };
  }

  async remove(key: string): Promise<void> {
    await rm(this.fileOf(key), { force: true });
  }

  /** In no order. */
  async entries(): Promise<unknown[]> {
    await mkdir(this.folder, { recursive: true });
    const texts = await Promise.all(
      (await readdir(this.folder)).map((file) => readFile(join(this.folder, file), "utf8")),
    );
    return texts.map((text): unknown => JSON.parse(text));
  }
}
