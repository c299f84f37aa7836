// The handlers behind the example catalog. `invoq worker` loads this file unless told otherwise.
import shop from "./shop/handlers.js";
import twin from "./twin/handlers.js";

export default [...shop, ...twin];
