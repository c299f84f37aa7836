// The round of bad days, in which no worker is killed: play each day within its time, and judge it.
import { setTimeout as sleep } from "node:timers/promises";
import { leftovers, openMessages } from "../leftovers.js";
import { DAYS } from "./days.js";
import { judge, NEEDLESS } from "./judge.js";
import { Stage } from "./stage.js";

const LIMIT_MS = { small: 240_000, full: 600_000 };

async function playToTheEnd(stage, day, size) {
  const { client, ledger, verdicts } = stage;
  await day.play(stage, size);
  await stage.ended(ledger.all);
  // Before `leftovers`, which does what a person would.
  const alerts = (await openMessages(client)).filter(({ needs_person }) => needs_person);
  verdicts["nothing needs a person"] = alerts.map(({ message }) => message);
  stage.waitsFor = "retention";
  verdicts["no job or key was left over"] = await leftovers(stage);
}

async function playDay(name, sizeName) {
  const day = DAYS[name];
  const [size, limitMs, since] = [day[sizeName], LIMIT_MS[sizeName], Date.now()];
  const stage = await new Stage().open(size);
  const unfinished = await Promise.race([
    playToTheEnd(stage, day, size).then(
      () => [],
      (error) => [error.stack],
    ),
    sleep(limitMs).then(() => [`after ${limitMs / 1000} s, it still waited for ${stage.waitsFor}`]),
  ]);
  const accounts = stage.ledger.all;
  const verdicts = {
    ...judge(accounts),
    ...stage.verdicts,
    "no worker ended by itself": stage.workers.flatMap(({ crashes }) => crashes),
    "the day ended in its time": unfinished,
  };
  await stage.close();
  const completed = accounts.filter(({ result }) => result?.status === "completed");
  const figures = [
    `${verdicts[NEEDLESS].length} needless undos`,
    `${completed.length} of ${accounts.length} runs completed`,
    ...stage.figures,
  ];
  const took = `${Math.round((Date.now() - since) / 1000)} s`;
  return { summary: `\n${name}: ${day.title(size)} (${took})\n${figures.join("; ")}`, verdicts };
}

/** Most days mostly wait, so they run side by side. Those that keep the processor busy take turns. */
export async function playDays(names, sizeName, report) {
  const inTurn = async (some) => {
    for (const name of some) report(name, await playDay(name, sizeName));
  };
  const isBusy = (name) => DAYS[name][sizeName].isBusy;
  await Promise.all([names.filter(isBusy), ...names.filter((name) => !isBusy(name)).map((name) => [name])].map(inTurn));
}
