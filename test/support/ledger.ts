import { StepError } from "invoq";

/**
 * Handlers for the test kit that log what they do, as in `pay 2` or `undo pay 2`, where 2 is their input's `n`.
 * One fails, having done nothing, while `down` has its name or that entry.
 */
export function ledgerOf(capabilities) {
  const [log, down] = [[], new Set()];
  const act = (name, { n }) => {
    const entry = n === undefined || n === null ? name : `${name} ${n}`;
    if (down.has(name) || down.has(entry)) throw new StepError(`${name} is down`, { acted: false });
    log.push(entry);
    return { n: n ?? null };
  };
  const handlers = Object.entries(capabilities).map(([id, { compensate, ...flags }]) => ({
    id,
    run: (input) => act(id, input),
    ...(compensate && { rollbackRetry: { max: 1 }, compensate: ({ input }) => void act(`undo ${id}`, input) }),
    ...flags,
  }));
  return { handlers, log, down };
}
