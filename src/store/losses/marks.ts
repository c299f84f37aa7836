// The members of `keys.commits` that are no process. Every commit reads them, and so every worker hears of a loss.

/** When a loss was last noticed. */
export const NOTICED = "noticed";
/** Until when there may be lost effects to recall. */
export const RECALL = "recall";
