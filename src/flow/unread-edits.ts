// An approver has edited a call's input, and the function has not asked for that. It may go on with the value as it was.
import type { NestedEdit } from "../engine/history.js";
import type { Finding } from "../run/findings.js";
import { equal, own, type Json, type JsonObject } from "../util/json.js";
import type { Pending } from "./pending.js";

interface Edit extends NestedEdit {
  /** That of the edited call, by which the function may yet read the edit. */
  promise?: Pending;
  /** The function has made a call since. */
  hasGoneOn: boolean;
  /** It has passed on the new value, which it may have read from the step's output. */
  isKnown: boolean;
}

export class UnreadEdits {
  private edits: Edit[] = [];

  add(step: string, promise: Pending, edited: JsonObject): void {
    for (const [field, after] of Object.entries(edited)) {
      const before = own(promise.input, field) ?? null;
      if (!equal(before, after))
        this.edits.push({ step, field, before, after, promise, hasGoneOn: false, isKnown: false });
    }
  }

  /** The function need not know of these, unless it goes on to use an old value that it had passed down. */
  addNested({ input }: Pending, edits: NestedEdit[]): void {
    for (const edit of edits)
      if (holds(input, edit.before) && !equal(edit.before, edit.after))
        this.edits.push({ ...edit, hasGoneOn: false, isKnown: true });
  }

  /** What a person has to be asked about, if a call with these inputs would use a value as it was. */
  warningFor(inputs: Json): string | undefined {
    if (this.edits.length === 0) return undefined;
    const stale = this.usedIn(inputs);
    for (const edit of this.edits) edit.hasGoneOn = true;
    return (
      stale &&
      `An approver changed '${stale.field}' of step '${stale.step}', and this call has the value from before that.`
    );
  }

  /** Once the function has returned. What it has worked out from an old value cannot be recognised. */
  findingsFor(result: Json): Finding[] {
    const stale = this.usedIn(result);
    return this.edits
      .filter((edit) => edit === stale || (edit.hasGoneOn && !edit.isKnown))
      .map(({ step, field }) => ({ kind: "unread", step, field }));
  }

  private usedIn(value: Json): Edit | undefined {
    this.edits = this.edits.filter(({ promise }) => !promise?.isInputRead);
    for (const edit of this.edits) edit.isKnown ||= holds(value, edit.after);
    return this.edits.find(({ before, after }) => before !== null && holds(value, before) && !holds(value, after));
  }
}

function holds(whole: Json, part: Json): boolean {
  if (equal(whole, part)) return true;
  return typeof whole === "object" && whole !== null && Object.values(whole).some((item) => holds(item, part));
}
