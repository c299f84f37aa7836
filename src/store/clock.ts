/** Redis's time, carried forward by this process's monotonic clock. No machine's wall clock decides a deadline. */
export class Clock {
  private offset = Date.now() - performance.now();

  /** The reply took time to arrive, so the reading lags a little, and nothing lapses early. */
  sync(redisNow: number): void {
    this.offset = redisNow - performance.now();
  }

  now(): number {
    return Math.floor(performance.now() + this.offset);
  }
}
