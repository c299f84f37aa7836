// Notices that Redis has lost writes that it had acknowledged, as when it comes back from an old copy or fails over.
// Each commit stamps its time on its process's entry in `keys.commits`, and the next finds that stamp or an older one.
import { Ids } from "../ids.js";

/** A process that has made no commit for this long is forgotten. */
export const STAMP_KEPT_MS = 7 * 86_400_000;

export interface Stamp {
  process: string;
  /** The latest stamp that Redis has to have. */
  acknowledged: number;
  /** 0 for a commit that stores nothing. */
  own: number;
}

export class Stamps {
  private process: string;
  private sent = 0;
  private acknowledged = 0;

  constructor(private readonly ids: Ids) {
    this.process = ids.token();
  }

  /** A time in milliseconds. Its fraction tells apart the commits of one. */
  next(now: number, stores: boolean): Stamp {
    if (stores) this.sent = Math.max(now, this.sent + 1 / 1024);
    const acknowledged = this.acknowledged > now - STAMP_KEPT_MS / 2 ? this.acknowledged : 0;
    return { process: this.process, acknowledged, own: stores ? this.sent : 0 };
  }

  acknowledge({ process, own }: Stamp): void {
    if (process === this.process) this.acknowledged = Math.max(this.acknowledged, own);
  }

  /** True once for each loss, of which all the commits that were on their way tell. */
  revealsLoss({ process, acknowledged }: Stamp, stored: number): boolean {
    if (process !== this.process || stored >= acknowledged) return false;
    this.process = this.ids.token();
    this.acknowledged = 0;
    return true;
  }
}
