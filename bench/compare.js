// Measures several cases in turn, again and again, so that whatever else the machine does falls on all alike.

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

function show(value) {
  return Number(value.toPrecision(3)).toLocaleString("en");
}

/** Each case resolves with its figures by name. Prints them, and returns their medians. */
export async function compare({ repeats, only = "" }, all) {
  const cases = Object.fromEntries(Object.entries(all).filter(([name]) => name.includes(only)));
  const samples = Object.fromEntries(Object.keys(cases).map((name) => [name, {}]));
  for (let repeat = 0; repeat < repeats; repeat++) {
    for (const [name, measure] of Object.entries(cases)) {
      for (const [figure, value] of Object.entries(await measure())) (samples[name][figure] ??= []).push(value);
    }
  }
  const each = (summarise) => mapValues(samples, (figures) => mapValues(figures, summarise));
  console.table(each((some) => `${show(median(some))} (${show(Math.min(...some))}–${show(Math.max(...some))})`));
  return each(median);
}

function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
}

export function printRatio(medians, figure, of, to) {
  if (!medians[of] || !medians[to]) return;
  console.log(`${figure}: ${of} is ${(medians[of][figure] / medians[to][figure]).toFixed(2)} × ${to}`);
}

export async function secondsFor(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}
