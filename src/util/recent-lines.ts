const PAGE_CHARS = 16 * 1024;

/** The latest lines of a log. Most are kept outside V8's heap, which grows to four times what it holds. */
export class RecentLines {
  private readonly pages: Buffer[] = [];
  private open: string[] = [];
  private openChars = 0;
  private bytes = 0;

  constructor(private readonly mostBytes: number) {}

  add(line: string): void {
    this.open.push(line);
    this.openChars += line.length;
    if (this.openChars < PAGE_CHARS) return;
    const page = Buffer.from(this.open.join("\n"));
    [this.open, this.openChars] = [[], 0];
    this.pages.push(page);
    for (this.bytes += page.length; this.bytes > this.mostBytes;) this.bytes -= this.pages.shift()?.length ?? 0;
  }

  /** Oldest first. */
  all(): string[] {
    return [...this.pages.flatMap((page) => page.toString().split("\n")), ...this.open];
  }
}
