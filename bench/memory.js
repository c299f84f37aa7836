// A worker's memory as the steps go by, and what a finished run keeps in Redis.
import { compare } from "./compare.js";
import { staged } from "./stage.js";

const WAVE = 2000;
const WAVES = 10;
/** The more room V8 has, the more garbage it lets gather. */
const SMALL_HEAP = "--max-old-space-size=256";

export async function memory(settings) {
  const measure = (workflow, ...flags) =>
    staged(settings, async (stage) => {
      const worker = await stage.worker({ flags });
      const before = await stage.info("used_memory");
      const sizes = [];
      while (sizes.length < WAVES) {
        await stage.run(workflow, WAVE);
        sizes.push((await worker.status()).peakMb);
      }
      return {
        "peak MB by 20,000 steps": sizes[0],
        "by 100,000": sizes[4],
        "by 200,000": sizes.at(-1),
        "Redis bytes/run": ((await stage.info("used_memory")) - before) / (WAVE * WAVES),
      };
    });
  await compare(settings, {
    "child jobs": measure("job"),
    inline: measure("inline"),
    "child jobs, small heap": measure("job", SMALL_HEAP),
    "inline, small heap": measure("inline", SMALL_HEAP),
  });
}
