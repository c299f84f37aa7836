// The handlers behind catalog/twin.yaml. All are in the domain `twin`, so they catch no other workflow's steps.
import changing from "./changing.js";
import deciding from "./deciding.js";
import modelling from "./modelling.js";
import sensing from "./sensing.js";

export default [...sensing, ...modelling, ...deciding, ...changing];
