export { hasCompleteIndexes as isReindexed, migrate as reindex } from "../migrations/indexes.js";
