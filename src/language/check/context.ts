import type { Declaration, Step } from "../model.js";
import type { SchemaFiles } from "../schema-files.js";
import type { Contracts } from "../types/contracts.js";
import type { Features } from "./features.js";
import type { DeclaredInput } from "./inputs.js";
import type { Outline } from "./outline.js";
import type { Routes } from "./routes.js";

/** What the program that will run a catalog knows beyond the standard. */
export interface HostKnowledge {
  declarations: Declaration[];
  /** The ids in the registry. Absent when there is no registry. */
  agents?: string[];
  /** Why nothing could run this step, or null. */
  serves?: (step: Step) => string | null;
  /** Whether its handler has a `compensate` that would never be called for it. */
  wastesUndo?: (step: Step) => boolean;
}

/** What is known before a workflow is read. */
export interface Environment {
  host: HostKnowledge | undefined;
  contracts: Contracts;
  files: SchemaFiles;
  /** The version that the file's header names. */
  header: string | null;
}

/** What is known of a workflow before its steps are compiled. */
export interface Context extends Environment {
  features: Features;
  inputs: ReadonlyMap<string, DeclaredInput>;
  outline: Outline;
  routes: Routes;
}
