// The handlers module, for `invoq worker`.
import { CODE, HANDLERS } from "./workloads.js";

export { reportStatus as setup } from "./status.js";
export default [...HANDLERS, ...CODE];
