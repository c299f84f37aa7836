/** A condition of a commit. */
export interface Guard {
  read: [name: "GET" | "HGET" | "SISMEMBER" | "SCARD" | "ZSCORE", key: string, ...member: string[]];
  expected: string | number | null;
}
