import { charge, mail, setAccess } from "./services.js";
import { subscription } from "./subscription.js";

export default [subscription, charge, mail, setAccess];
