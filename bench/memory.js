// A worker's memory as the steps go by, and what a finished run keeps in Redis.
import { compare } from "./compare.js";
import { staged } from "./stage.js";

const WAVE = 2000;
const WAVES = 5;

export async function memory(settings) {
  const measure = (workflow, options) =>
    staged(settings, async (stage) => {
      const worker = await stage.worker(options);
      const before = await stage.info("used_memory");
      const sizes = [];
      while (sizes.length < WAVES) {
        await stage.run(workflow, WAVE);
        sizes.push((await worker.status()).peakMb);
      }
      return {
        "peak MB by 20,000 steps": sizes[0],
        "by 100,000": sizes.at(-1),
        "Redis bytes/run": ((await stage.info("used_memory")) - before) / (WAVE * WAVES),
      };
    });
  await compare(settings, {
    "invoq worker, child jobs": measure("job", { cli: true }),
    "invoq worker, inline effects": measure("inline-effect", { cli: true }),
    "createWorker, inline": measure("inline"),
  });
}
