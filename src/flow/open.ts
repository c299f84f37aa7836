import type { FlowCall } from "../engine/history.js";
import type { Racing } from "./races.js";
import type { Request } from "./requests.js";
import type { Scope } from "./scopes.js";

/** A call of an instance that has not ended. */
export interface Open extends Racing, Pick<FlowCall, "kind">, Pick<Request, "onEdit"> {
  name: string;
  /** Of a `receive`: how it asks for the next message, should one not fit its schema. */
  again: Request | undefined;
  scope: Scope;
  /** It was made where another call of its scope had ended, so a queue may have made it for someone else. */
  mayBeShared: boolean;
  resolve: (value: unknown) => void;
  reject: (error: unknown) => void;
}
