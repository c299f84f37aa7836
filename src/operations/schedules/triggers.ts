// The schedules of the current catalog's triggers, whichever catalog this process has.
import { earlierFirings } from "../../migrations/schedulers.js";
import { triggersOf, type ScheduleTerms } from "../../run/schedules.js";
import type { Guard, RunStore } from "../../store/run-store.js";
import { currentCatalog } from "../admin/catalogs.js";
import { readSchedule, removing, setTimer, storing, withTerms } from "./stored.js";

/** What another process refuses it, that process has done, or the next call does. */
export async function syncTriggers(store: RunStore): Promise<void> {
  const { keys } = store;
  const [{ version, catalog }, known] = await Promise.all([currentCatalog(store), store.members(keys.triggers)]);
  const isCurrent: Guard = { read: ["GET", keys.current], expected: version };
  const wanted = triggersOf(catalog);
  const add = async (terms: ScheduleTerms): Promise<void> => {
    const { schedule: before, unchanged } = await readSchedule(store, terms.id);
    const after = await withTerms(store, before, terms);
    if (after === before) return;
    const earlier = before ? {} : await earlierFirings(store, terms.id);
    await store.commit(storing(store, { ...after, ...earlier }, [isCurrent, unchanged]));
    if (!before) await setTimer(store, terms.id);
  };
  const remove = async (id: string): Promise<void> => {
    await store.commit({ guards: [isCurrent], writes: removing(store, id) });
    await setTimer(store, id);
  };
  const gone = known.filter((name) => !wanted.some(({ id }) => id === name));
  await Promise.all([...wanted.map(add), ...gone.map(remove)]);
}
