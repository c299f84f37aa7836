import type { z } from "zod";
import { diagnose, type Diagnostic } from "./language/diagnostic.js";
import { closest } from "./language/suggest.js";
import { readYaml, type YamlFile } from "./language/yaml.js";

export interface SettingsFile<Settings> extends Pick<YamlFile, "locate"> {
  /** Absent when there are diagnostics. */
  settings?: Settings;
  diagnostics: Diagnostic[];
}

/**
 * Reads the registry or the list of approvers, naming the line of each problem.
 * @param members Every member that the file may have, to suggest in place of a misspelt one.
 */
export function readSettings<Settings>(
  file: string,
  schema: z.ZodType<Settings>,
  members: string[],
): SettingsFile<Settings> {
  const { value, diagnostics, locate } = readYaml(file);
  if (diagnostics.length > 0) return { diagnostics, locate };
  const result = schema.safeParse(value ?? {}, { reportInput: true });
  if (result.success) return { settings: result.data, diagnostics, locate };

  const report = (path: (string | number)[], message: string, fix: string, part?: "key"): Diagnostic =>
    diagnose(
      { code: "INVOQ_INVALID_SETTING", message, fix },
      { path: path.map((key) => `/${key}`).join(""), ...locate(path, part) },
    );
  const problems = result.error.issues.flatMap((issue) => {
    const path = issue.path.filter((key) => typeof key !== "symbol");
    const member = path.findLast((key) => typeof key === "string") ?? "the file";
    if (issue.code !== "unrecognized_keys") {
      if (issue.input === undefined) return report(path, `"${member}" is missing.`, "Add it.");
      return report(path, `${member}: ${issue.message}.`, "Correct this value.");
    }
    return issue.keys.map((key) => {
      const nearest = closest(
        key,
        members.filter((known) => known !== key),
      );
      return report(
        [...path, key],
        `"${key}" means nothing here.`,
        nearest ? `Did you mean "${nearest}"?` : `Remove it, or name it "x-${key}".`,
        "key",
      );
    });
  });
  return { diagnostics: problems, locate };
}

/** As in workflows, members named `x-…` are the author's own. */
export function withoutExtensions(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).filter(([key]) => !key.startsWith("x-")));
}
