// The effects that are agents behind a URL. Each does what its capability would, and may report its result later.
import { callFunction } from "../../src/agents/protocols/function.js";
import { unlessAborted } from "../../src/util/timing.js";
import { EFFECTS } from "./programs.js";

export const isAgent = ({ id }) => EFFECTS[id]?.isAgent;

/** No request goes to these addresses: `endpointsOf` answers in their place. */
export function entryOf({ id, concurrency, rollbackRetry, reconcile }) {
  const url = `http://127.0.0.1/${id}`;
  return {
    id,
    protocol: "http",
    status: "available",
    serves: [id],
    concurrency,
    entry_point: url,
    rollback_endpoint: url,
    rollback_retry: rollbackRetry,
    status_endpoint: reconcile && url,
  };
}

export function endpointsOf({ run, compensate, reconcile }, { ledger, people }) {
  const contextOf = ({ call_id, run_id }) => ({ idempotencyKey: call_id, runId: run_id });

  async function call(request) {
    const { order: id, place, does } = request.input;
    const order = ledger.orders.get(id);
    const attempt = order.called.has(place) ? 2 : 1;
    order.called.add(place);
    // A call that times out or fails is undone without asking.
    if (does === "dawdles" || does === "failsLater") ledger.allowFailure(order, "an agent");
    const onActed = () => does.endsWith("Later") && void people.report(order, request.call_id, does === "failsLater");
    return run(request.input, { ...contextOf(request), attempt, onActed });
  }

  async function status(request) {
    const verdict = await reconcile(request, contextOf(request));
    return verdict.outcome === "happened" && request.input.does === "failsLater" ? { outcome: "unknown" } : verdict;
  }

  return {
    call: overHttp(async (request, control) => {
      const reply = await callFunction(call, request, control);
      const { does } = request.input;
      if (does === "breaks") return { kind: "lost", message: reply.message };
      return does.endsWith("Later") ? { kind: "accepted", body: {} } : reply;
    }),
    rollBack: overHttp((...sent) => callFunction((request) => compensate(request, contextOf(request)), ...sent)),
    status: reconcile && overHttp((...sent) => callFunction(status, ...sent)),
  };
}

/** A request that is stopped is given up at once, and may still be answered. */
function overHttp(send) {
  return async (request, control) => {
    const late = send(request, control);
    return (await unlessAborted(control.signal, late)) ?? { kind: "lost", message: "it was stopped", late };
  };
}
