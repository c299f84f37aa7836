// In a retry: which of a function's calls are those whose effects stand from the run before, and so must not run again.
import { PLAIN_APPROVAL } from "../language/plain-step.js";
import { own } from "../util/json.js";
import { placeOf, type FlowCall, type History } from "./history.js";
import { matcherOf } from "./routes.js";
import type { CodeFrame } from "./state.js";

type Earlier = NonNullable<History["earlier"]>;

const MAY_REPEAT =
  "The run that this retries made such a call with other inputs, and its effect stands. So this might act twice.";

/**
 * A call is that of the run before if it has the same inputs. As in YAML, it is also if its inputs have changed, where
 * there can be no doubt which call it is. Where there can be, a person is asked.
 */
export function matchStanding({ history, passes, work }: CodeFrame, earlier: Earlier, calls: FlowCall[]): void {
  const takeOver = (call: FlowCall, key: string): void => {
    call.takesOver = key;
    earlier.standing = earlier.standing.filter((other) => other !== key);
    if (key !== call.key) earlier.replaced.push(key);
  };
  const stands = (key: string): boolean => earlier.standing.includes(key);
  for (const call of calls) if (stands(call.key)) takeOver(call, call.key);

  const unknown = calls.filter(({ takesOver, key }) => takesOver === undefined && !earlier.others.includes(key));
  if (unknown.length === 0) return;
  const known = matcherOf([...earlier.standing, ...earlier.others], (key) => key);
  for (const call of unknown) {
    const { name, path } = placeOf(call, history.calls, earlier.failures ?? 0);
    const namesakes = known(call.key).alike.filter((key) => (own(earlier.places, key)?.name ?? name) === name);
    const only = namesakes.find(stands);
    const isTheOnly = namesakes.length === 1 && calls.length === 1 && passes.length + work.length === 0;
    if (only !== undefined && isTheOnly && own(earlier.places, only)?.path === path) takeOver(call, only);
    else if (only !== undefined || earlier.replaced.includes(call.key)) askPerson(call, MAY_REPEAT);
  }
}

export function askPerson(call: FlowCall, warning: string): void {
  const approval = call.step.approval ?? PLAIN_APPROVAL;
  call.step.approval = { ...approval, approver: { ...approval.approver, kind: "human" }, unless: null };
  call.step.purpose = `${warning} ${call.step.purpose ?? call.step.storeAs}`;
}
