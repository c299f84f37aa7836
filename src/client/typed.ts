// The types of a catalog's workflows. Until `invoq types` has declared them, any name and any input will do.
import type { RunDocument } from "../run/documents/run.js";
import type { InvokeOptions } from "./invoke.js";

/** By name: `{ input, result }`. The file that `invoq types` writes adds them. */
// oxlint-disable-next-line typescript/no-empty-object-type -- filled in by declaration merging
export interface Workflows {}

type Declared = keyof Workflows;

export type WorkflowName = [Declared] extends [never] ? string : Declared;

/** The `input` or the `result` of a workflow that is declared. */
export type Part<Name, Key extends string, Otherwise> = Name extends Declared
  ? Workflows[Name] extends Record<Key, infer Type>
    ? Type
    : never
  : Otherwise;

/** The input may be left out if nothing in it is required. */
type IfOptional<Name, Then, Else> = Record<string, never> extends Part<Name, "input", unknown> ? Then : Else;

export type InvokeArguments<Name> = IfOptional<
  Name,
  [input?: Part<Name, "input", unknown>, options?: InvokeOptions],
  [input: Part<Name, "input", unknown>, options?: InvokeOptions]
>;

export type Invocation<Name = WorkflowName> = Name extends string
  ? InvokeOptions & { workflow: Name } & IfOptional<
        Name,
        { input?: Part<Name, "input", unknown> },
        { input: Part<Name, "input", unknown> }
      >
  : never;

/** Only a run that has completed is sure to have its results. */
export type RunOf<Name> = Name extends Declared
  ? Omit<RunDocument, "status" | "result"> &
      (
        | { status: "completed"; result: Part<Name, "result", never> }
        | { status: Exclude<RunDocument["status"], "completed">; result: Partial<Part<Name, "result", never>> }
      )
  : RunDocument;
