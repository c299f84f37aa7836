// A program is a tree of what a workflow does. `workflows.ts` runs one as code, or writes it as YAML.
// Each node has a place, such as "/2/0", and an effect is known to the ledger by its order and its place.

/** The outside world's capabilities. `blind` effects have no `reconcile`, or no `status_endpoint`. */
export const EFFECTS = {
  pay: { undoes: true },
  book: { undoes: true, inline: true },
  ship: { undoes: true, concurrency: 3 },
  sync: { undoes: true, idempotent: true, blind: true },
  hold: { undoes: true, blind: true },
  mail: { blind: true },
  courier: { undoes: true, isAgent: true, concurrency: 3 },
  porter: { undoes: true, isAgent: true, blind: true },
};

const PAYMENT = { kind: "step", capability: "pay", does: "well", isGated: false, form: "plain" };
const MOST_NESTED = 2;
const MOST_LEVELS = 3;

function step(random, isYaml) {
  // A bad deploy changes `ship`, and the validator would keep a YAML workflow that no longer fits from being deployed.
  const capability = random.weighted({
    look: 8,
    pay: 14,
    book: 8,
    ship: isYaml ? 0 : 6,
    sync: 3,
    hold: 1,
    mail: 1,
    courier: 8,
    porter: 1,
  });
  const { blind = true, undoes, isAgent } = EFFECTS[capability] ?? {};
  const does = random.weighted({
    well: 30,
    stumbles: 2,
    refuses: 2,
    refusesLast: 4,
    breaks: blind ? 0 : 2,
    dawdles: blind ? 0 : 1,
    sticks: undoes ? 6 : 0,
    reportsLater: isAgent ? 16 : 0,
    failsLater: isAgent ? 3 : 0,
  });
  const isGated = capability !== "look" && random.chance(isYaml ? 0.2 : 0.12);
  const forms = isGated
    ? { plain: 1, deferred: isYaml ? 2 : 0 }
    : { plain: 2, delegate: isAgent ? 2 : 0, runsAhead: isYaml ? 1 : 0 };
  return { kind: "step", capability, does, isGated, form: random.weighted(forms) };
}

export function generate(random, { isYaml, level = 0, nested = 0, isInLoop = false }) {
  const mayBranch = level < MOST_LEVELS ? 1 : 0;
  const mayNest = nested < MOST_NESTED ? mayBranch : 0;
  const inCode = isYaml ? 0 : mayBranch;
  // A workflow has one `_recovery`, so a loop within a loop is in a nested run.
  const mayLoop = isYaml && !isInLoop ? mayBranch : 0;
  const kind = random.weighted({
    step: 8 + 12 * level,
    wait: 1,
    sleep: 1,
    throw: level > 0 && random.chance(0.3) ? inCode : 0,
    sequence: mayBranch * (level === 0 ? 12 : 2),
    all: mayBranch * 2,
    nested: mayNest * 2,
    locked: nested === 0 ? mayNest : 0,
    list: mayNest * 3,
    transaction: inCode * 2,
    fallback: inCode,
    race: inCode,
    loop: mayLoop * 2,
    redo: mayLoop,
  });
  const part = () => generate(random, { isYaml, level: level + 1, nested, isInLoop });
  const parts = (make) => Array.from({ length: random.between(2, 3) }, make);
  const callee = () => {
    const inYaml = isYaml && random.chance(0.6);
    return {
      inYaml,
      undoes: random.chance(0.5),
      body: generate(random, { isYaml: inYaml, level: level + 1, nested: nested + 1 }),
    };
  };
  switch (kind) {
    case "step":
      return step(random, isYaml);
    case "sequence":
      return { kind, parts: parts(part) };
    case "all":
      return { kind, parts: parts(isYaml ? () => step(random, true) : part) };
    case "nested":
      return { kind, ...callee() };
    case "locked":
      return { kind, key: random.below(3) };
    case "list":
      return {
        kind,
        ...callee(),
        count: random.between(2, 6),
        concurrency: random.between(1, 3),
        onError: random.pick(["stop", "continue"]),
      };
    // Both have two passes. `redo` rolls back the first.
    case "loop":
    case "redo":
      return { kind, count: 2, body: generate(random, { isYaml, level: level + 1, nested, isInLoop: true }) };
    case "fallback":
      return { kind, parts: [PAYMENT, PAYMENT] };
    case "transaction":
    case "race":
      return { kind, body: part(), ms: random.between(1, 600) };
    default:
      return { kind, ms: random.between(1, 500) };
  }
}

/** Or of a loop's passes. */
export function placesOfItems({ count }, place) {
  return Array.from({ length: count }, (_, index) => `${place}/${index}`);
}

/** What runs under a concurrency key. */
export const LOCKED = {
  kind: "sequence",
  parts: ["enters", "leaves"].map((does) => ({ kind: "step", capability: "pay", does, isGated: false })),
};

/** Every node that a run of the program comes to, if nothing fails. */
export function* walk(node, place = "") {
  yield { ...node, place };
  if (node.kind === "locked") yield* walk(LOCKED, place);
  else if (node.count) for (const item of placesOfItems(node, place)) yield* walk(node.body, item);
  else if (node.body) yield* walk(node.body, `${place}/b`);
  else for (const [index, part] of node.parts?.entries() ?? []) yield* walk(part, `${place}/${index}`);
}
