// The handlers behind the example catalog. `invoq worker` loads this file unless told otherwise.
import deploy from "./deploy/handlers.js";
import invoices from "./invoices/handlers.js";
import onboarding from "./onboarding/handlers.js";
import shop from "./shop/handlers.js";
import subscription from "./subscription/handlers.js";
import twin from "./twin/handlers.js";

export default [...shop, ...deploy, ...invoices, ...onboarding, ...subscription, ...twin];
