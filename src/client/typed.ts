// The types of a catalog's workflows. Until `invoq types` has declared them, any name and any input will do.
import type { RunDocument } from "../run/documents/run.js";
import type { InvokeOptions } from "./invoke.js";
import type { SendOptions } from "./messages.js";

/** By name: `{ input, result }`, and `messages` for one that is code. The file that `invoq types` writes adds them. */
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
  [input?: Part<Name, "input", unknown>, options?: InvokeOptions<MessageTo<Name>>],
  [input: Part<Name, "input", unknown>, options?: InvokeOptions<MessageTo<Name>>]
>;

export type Invocation<Name = WorkflowName> = Name extends string
  ? InvokeOptions<MessageTo<Name>> & { workflow: Name } & IfOptional<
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

type AnyMessages = Record<string, unknown>;
type MessagesOf<Name> = [Part<Name, "messages", AnyMessages>] extends [never]
  ? AnyMessages
  : Part<Name, "messages", AnyMessages>;

type MessageTo<Name, Messages = MessagesOf<Name>> = {
  [Type in keyof Messages]: { type: Type } & (Record<string, never> extends Messages[Type]
    ? { data?: Messages[Type] }
    : { data: Messages[Type] });
}[keyof Messages];

/** An id does not say which workflow a run has, so a message may be that of any. */
type AllMessages = [Part<Declared, "messages", never>] extends [never]
  ? AnyMessages
  : Part<Declared, "messages", never>;
type TypesIn<Messages> = Messages extends object ? keyof Messages & string : never;
type DataIn<Messages, Type> = Messages extends object
  ? string extends keyof Messages
    ? never
    : Messages[Type & keyof Messages]
  : never;
type DataOf<Type> = [DataIn<AllMessages, Type>] extends [never] ? unknown : DataIn<AllMessages, Type>;

export type MessageType = TypesIn<AllMessages>;
export type SendArguments<Type> =
  Record<string, never> extends DataOf<Type>
    ? [data?: DataOf<Type>, options?: SendOptions]
    : [data: DataOf<Type>, options?: SendOptions];
