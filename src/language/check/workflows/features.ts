import { didYouMean } from "../../../util/suggest.js";
import type { Problem } from "../../diagnostic.js";
import { readBlock, type BlockOf } from "../block.js";
import type { Site } from "../site.js";
import * as shapes from "../../shapes.js";

const EXTENSIONS = ["triggers@1", "recovery@1", "wait@1", "approval@1", "delegation@1", "quorum@1"] as const;
const SUPPORTED_VERSION = /^1\.[01](?:\.\d+)?$/;

export function versionProblem(version: string): Problem | null {
  if (SUPPORTED_VERSION.test(version)) return null;
  return { code: "V109", message: `Version "${version}" of the standard is not supported.`, fix: "Target 1.1 or 1.0." };
}

/** What a workflow's target version and declared extensions let it use. */
export class Features {
  readonly #targets10: boolean;
  readonly #declared = new Set<string>();
  readonly #warned = new Set<string>();

  constructor(workflow: BlockOf<typeof shapes.workflow>, header: string | null) {
    const version = workflow.get("spec_version");
    const problem = version === undefined ? null : versionProblem(version);
    if (problem) workflow.at("spec_version").report(problem.code, problem.message, problem.fix);
    if (header === null && !workflow.at("spec_version").present) {
      const fix = 'Start the file with "# Standard version: 1.1".';
      workflow.site.report("W605", "This workflow does not say which version of the standard it targets.", fix);
    }
    this.#targets10 = /^1\.0\b/.test(version ?? header ?? "");
    this.#declare(workflow.at("workflow_extensions"));
    this.since12(workflow.site.at("agents"), '"agents"');
  }

  /** Each of these three does nothing at an empty site. */
  needs(site: Site, extension: (typeof EXTENSIONS)[number], what = `"${site.key}"`): void {
    if (!site.present || this.#declared.has(extension)) return;
    const fix = `Add ${extension} to the workflow's "workflow_extensions: {requires: [...]}".`;
    site.report("V106", `${what} needs the extension ${extension}, which this workflow does not declare.`, fix);
  }

  since11(site: Site, feature: string): void {
    if (this.#targets10)
      this.#warnOnce(site, `${feature} is new in 1.1, and this workflow targets 1.0.`, "Target 1.1.");
  }

  since12(site: Site, feature: string): void {
    this.#warnOnce(site, `${feature} belongs to version 1.2 of the standard, and has no effect here.`, "Remove it.");
  }

  #warnOnce(site: Site, message: string, fix: string): void {
    if (!site.present || this.#warned.has(message)) return;
    this.#warned.add(message);
    site.report("W616", message, fix);
  }

  #declare(site: Site): void {
    const block = readBlock(site, shapes.extensions, (name) => name.startsWith("supports_"));
    if (!block) return;
    const requires = block.at("requires");
    this.since11(requires, '"requires"');
    block.get("requires");
    // The entries of a faulty list still count, or each use of them would be reported too.
    for (const entry of requires.items()) {
      const name = entry.value;
      if (typeof name !== "string" || !shapes.EXTENSION_NAME.test(name)) continue;
      this.#declared.add(name);
      if (name === "grounding@1") {
        this.since12(entry, name);
      } else if (!EXTENSIONS.some((extension) => extension === name)) {
        const fix = didYouMean(name, EXTENSIONS, `The supported extensions are ${EXTENSIONS.join(", ")}.`);
        entry.report("V106", `The extension ${name} is not supported.`, fix);
      }
    }
  }
}

export function refuseIdentityMember(site: Site): void {
  if (site.present) site.report("V106", `"${site.key}" needs identity@1, which is not supported.`, "Remove it.");
}
