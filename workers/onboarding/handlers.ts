import { onboard } from "./onboard.js";
import * as services from "./services.js";

export default [onboard, ...Object.values(services)];
