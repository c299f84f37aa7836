// Follows a page of the manual, block by block.
//   A block whose first line is a comment that names a file is saved as that file.
//   Each line of an `sh` block is run, and must end with 0, or as its comment "exits N" says.
//   A `text` block must be among what the commands before it printed, where "…" stands for anything.
//   An excerpt that starts with `export const` is left to test/examples/readme.test.ts.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { until } from "../support/until.js";
import { env, shellIn, start } from "./shell.js";

/** These are for the checkout, and .ci/run or test/package/main.ts runs them there. */
const IN_CHECKOUT = /^(npm (run|test|pack)|git |mkdir shop)/;

export class Reader {
  consoleUrl;
  private dev;
  private servers = [];
  private printed = "";
  private run;

  constructor(
    private folder,
    private tarball,
  ) {
    this.run = shellIn(folder);
  }

  async follow(page) {
    for (const [, language, text] of readFileSync(page, "utf8").matchAll(/^```(\w+)\n(.*?)^```/gms)) {
      const file = /^(?:#|\/\/) (\S+\.\w+)\n/.exec(text)?.[1];
      if (file) await this.save(file, text);
      else if (language === "text") this.expectPrinted(text);
      else if (language === "sh") await this.type(text.trim().split("\n"));
      else if (!text.startsWith("export const")) throw new Error(`${page} has an example that is not run:\n${text}`);
    }
    await this.stop(this.servers.filter((server) => server !== this.dev));
  }

  private async save(file, text) {
    const seen = this.dev?.stderr.length;
    mkdirSync(dirname(join(this.folder, file)), { recursive: true });
    writeFileSync(join(this.folder, file), text);
    if (this.dev && !file.includes(".test."))
      await until(() => this.dev.stderr.slice(seen).includes("invoq: reloaded"), `dev to reload ${file}`);
  }

  private expectPrinted(text) {
    const squeezed = (lines) => lines.replaceAll(/ +/g, " ");
    for (const line of squeezed(text).trim().split("\n")) {
      const pattern = line
        .trim()
        .replaceAll(/[$()*+.?[\\\]^{|}]/g, "\\$&")
        .replaceAll("…", ".*");
      assert.match(squeezed(this.printed), new RegExp(pattern));
    }
  }

  private async type(lines) {
    this.printed = "";
    for (const line of lines.filter((line) => !IN_CHECKOUT.test(line))) {
      if (/^npx invoq (dev|worker)\b/.test(line)) await this.serve(line);
      else if (!line.startsWith("export REDIS_URL="))
        this.printed += await this.run(await this.filledIn(line), Number(/#.*exits (\d)/.exec(line)?.[1] ?? 0));
      else env.REDIS_URL = /REDIS_URL=(\S+)/.exec(this.dev.stdout)[1];
    }
  }

  private async filledIn(line) {
    const first = async (what, id) => JSON.parse(await this.run(`node_modules/.bin/invoq ${what} list --json`))[0][id];
    if (line.includes("apr_k3v9")) return line.replace("apr_k3v9", await first("approvals", "approval_id"));
    if (line.includes("run_k3v9")) return line.replace("run_k3v9", await first("runs", "run_id"));
    return line.replace(/\S*invoq-[\d.]+tgz/, `"${this.tarball}" --no-audit --no-fund --prefer-offline`);
  }

  /** Not through npx, so that a signal reaches it. */
  private async serve(line) {
    const isDev = line.startsWith("npx invoq dev");
    const server = start(
      this.folder,
      `exec node_modules/.bin/${line.replace(/^npx |#.*/g, "")}${isDev ? " --port 0" : ""}`,
    );
    this.servers.unshift(server);
    await until(
      () => server.ended || (isDev ? server.stdout.includes("REDIS_URL") : server.stderr.includes("worker ready")),
      line,
      120_000,
    );
    assert.equal(server.ended, false, server.stderr);
    if (!isDev) return;
    this.dev = server;
    this.consoleUrl = /http:[^#]+(?=\/#)/.exec(server.stdout)[0];
  }

  async stop(servers = this.servers) {
    for (const { child, exited } of servers) await (child.kill("SIGTERM"), exited);
  }
}
