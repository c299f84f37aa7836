import { randomUUID } from "node:crypto";
import { z } from "zod";
import { InvoqError } from "../errors.js";
import { approvals } from "../run/approvals/approvals.js";
import { waitingBehind } from "../run/approvals/blocked-steps.js";
import { vote, type Ballot } from "../run/approvals/votes.js";
import type { Approval } from "../run/documents/notices.js";
import { STEP_STOPPED } from "../run/for-each/for-each.js";
import { currentCatalog } from "../store/admin/catalogs.js";
import { unlessStopped } from "../store/limits/semaphores.js";
import type { RunStore } from "../store/run-store.js";
import { listRows } from "../store/runs/lists.js";
import { Refused, update } from "../store/runs/update.js";
import { upTo } from "../util/arrays.js";
import { optionsOf, parse } from "../util/options.js";
import { resolveWithin, type Numbered } from "./resolve.js";
import { actor, paging, remark, type Acting, type Paging } from "./shapes.js";

export interface ApprovalFilter extends Paging {
  /** Adds those that are blocked behind another, and the closed. */
  all?: boolean | undefined;
  role?: string | undefined;
}

export interface ApprovalDetail extends Approval {
  /** The steps that cannot run until it is decided. */
  waiting_behind: string[];
}

export interface VoteOptions extends Acting {
  /** The vote counts only if the item still has this digest. */
  digest?: string | undefined;
}

const APPROVAL: Numbered = {
  noun: "approval",
  list: "approvals list --all",
  kinds: ["apr"],
  numbers: ({ run }) => upTo(run.counts.approvals),
};

const filter = optionsOf({ ...paging, all: z.boolean().default(false), role: z.string().optional() });
const voting = { as: actor, digest: z.string().optional() };
const approving = optionsOf({ ...voting, note: remark.optional() });
const rejecting = optionsOf({ ...voting, reason: remark.optional() });

export class Approvals {
  /** @internal `via` is what the audit log says that votes came through. */
  constructor(
    private readonly store: RunStore,
    private readonly via: string,
  ) {}

  /** Those that can be decided now, oldest first. With `all`, newest first. */
  async list(options: ApprovalFilter = {}): Promise<Approval[]> {
    const { all, role, ...page } = parse(filter, options);
    const { keys } = this.store;
    const index = {
      key: keys.approvals(all ? "all" : "pending", role),
      wider: keys.approvals("all"),
      newestFirst: all,
    };
    return (await listRows(this.store, approvals, index, page)).map(([, approval]) => approval);
  }

  async show(id: string): Promise<ApprovalDetail> {
    const { runId, number } = await resolveWithin(this.store, id, APPROVAL);
    return update(this.store, runId, (ctx) => ({
      ...approvals.get(ctx.cells, number),
      waiting_behind: waitingBehind(ctx, number),
    }));
  }

  /** The item stays `pending` until it has as many approvers as it needs. */
  async approve(id: string, options: VoteOptions & { note?: string | undefined } = {}): Promise<Approval> {
    const { as: by, digest = null, note = null } = parse(approving, options);
    return this.vote(id, { id: randomUUID(), by, decision: "approved", note, digest, via: this.via });
  }

  async reject(id: string, options: VoteOptions & { reason?: string | undefined } = {}): Promise<Approval> {
    const { as: by, digest = null, reason: note = null } = parse(rejecting, options);
    return this.vote(id, { id: randomUUID(), by, decision: "rejected", note, digest, via: this.via });
  }

  private async vote(id: string, ballot: Ballot): Promise<Approval> {
    const { store } = this;
    const { runId, number } = await resolveWithin(store, id, APPROVAL);
    const { approvers } = (await currentCatalog(store)).catalog;
    try {
      return await update(store, runId, (ctx) => vote(ctx, number, ballot, approvers), {
        durable: true,
        along: (_, run) => ({ guards: unlessStopped(store.keys, run) }),
      });
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      throw new InvoqError("conflict", `approval ${id} is being withdrawn, since ${STEP_STOPPED.message}`);
    }
  }
}
