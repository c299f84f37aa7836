// All the examples, with the support agent. That is kept out of `../handlers.ts`, which so needs no AI SDK.
import others from "../handlers.js";
import { support } from "./support.js";

export default [...others, support];
