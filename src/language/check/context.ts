import type { Code, Declaration, Step } from "../model.js";
import type { SchemaFiles } from "../schemas/schema-files.js";
import type { Contracts } from "../types/contracts.js";
import type { Routes } from "./steps/routes.js";
import type { Features } from "./workflows/features.js";
import type { DeclaredInput } from "./workflows/inputs.js";
import type { Outline } from "./workflows/outline.js";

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
  /** The version that the comment `# Standard version:` names. */
  header: string | null;
  /** Set if it declares a function, with the inputs that it requires. */
  code?: Code;
  required?: string[];
}

/** What is known of a workflow before its steps are compiled. */
export interface Context extends Environment {
  features: Features;
  inputs: ReadonlyMap<string, DeclaredInput>;
  outline: Outline;
  routes: Routes;
}
