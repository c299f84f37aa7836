// The handlers behind the example catalog. `invoq worker` loads this file unless told otherwise.
import shop from "./shop/handlers.js";

export default [...shop];
