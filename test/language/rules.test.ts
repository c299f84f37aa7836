import { describe, expect, test } from "vitest";
import { check, prepared, step, workflow } from "./support.js";

/** Each row is a title, all the codes that it must draw, the workflow or its steps, and options for `check`. */
function rules(topic, rows) {
  describe(topic, () => {
    test.each(rows)("%s: [%s]", (_, codes, main, options = {}) => {
      expect(check(main, options).codes).toBe(codes);
    });
  });
}

const explain = (conclusion, members) => step("explain", { bind: { conclusion }, ...members });
const call = (workflow_id, members) => step("invoke", { workflow_id, ...members });
const handler = (members) => call("child", { store_as: "help", handler: true, ...members });
const onError = (action, recovery, members) => ({
  failure_modes: [{ condition: "c", on_error: "R402", action, recovery, ...members }],
});
const escalating = onError("escalate", { goto_step: "help" });
const waiting = (members, wait) => ({ timeout: "1h", wait: { event_type: "e", ...wait }, ...members });
const approved = (approval) => [
  ...prepared,
  step("mutate", { approval: { approver: { kind: "human" }, ...approval } }),
];
const bare = (steps, members) => workflow(steps, { workflow_extensions: undefined, ...members });
const scheduled = (schedule, steps = []) => workflow(steps, { triggers: [{ kind: "schedule", schedule }] });
const together = { parallel_group: "g" };

rules("workflows", [
  ["no steps", "", []],
  ["missing members", "S304 S304 S304", {}],
  ["not a mapping", "S303", "text"],
  ["an irregular name", "W620", [], { others: { "café crème": workflow([]) } }],
  ["vendor members", "", workflow([step("observe", { "x-note": 1 })], { "x-on-call": 1 }), { others: { "x-a": 1 } }],
  ["a reserved input", "S303", workflow([], { inputs: { _recovery: {} } })],
  ["a manifest", "W616", [], { others: { catalog: { id: "c" } } }],
]);

rules("versions and extensions", [
  ["no version", "W605", [], { header: null }],
  ["a later header", "V109", [], { header: "1.2.0" }],
  ["a header that nothing relies on", "", workflow([], { spec_version: "1.1.3" }), { header: "9.0" }],
  ["a later version", "V109", workflow([], { spec_version: "2.0" })],
  ["an unquoted version", "S303", workflow([], { spec_version: 1.1 })],
  [
    "one warning a feature under 1.0",
    "W616",
    bare([explain(1, { condition: "1 in [1]" }), step("observe", { condition: "2 in [2]" })]),
    { header: "1.0" },
  ],
  ["1.2 features", "W616 W616", workflow([step("persist", { bind: { scope: "run" } })], { agents: [] })],
  ["an unknown memory scope", "W616 W626", [step("persist", { bind: { scope: "team" } })]],
  ["unsupported extensions", "V106 V106", bare([], { workflow_extensions: { requires: ["identity@1", "wait@2"] } })],
  [
    "a repeated extension",
    "S303",
    bare([], { workflow_extensions: { requires: ["wait@1", "wait@1"], supports_x: true } }),
  ],
  ["undeclared extensions", "V106 V106", bare([step("delegate", { delay: "1s", bind: { role: "r" } })])],
  ["identities", "V106", [step("receive", { bind: { sender_check: ["x"] } })]],
]);

rules("steps", [
  ["an unknown capability, with no follow-on", "V101", [step("teleport"), explain("${teleport.x}")]],
  ["no step at all", "V103 V103", ["observe", { purpose: "p", store_as: "s" }]],
  ["a reused store", "V104", [step("observe"), step("observe")]],
  ["faulty members", "S303 S303 S303", [step("observe", { purpose: "", store_as: "a b", retry: { max: 1001 } })]],
  ["null timeout and retry", "", [step("observe", { timeout: null, retry: null })]],
  ["prose for a duration", "W614 W614", [step("persist", { timeout: "soon", bind: { ttl: "0s" } })]],
  ["an irregular domain", "W620", [step("observe", { domain: "Sales" })]],
  ["lowered flags", "W602 W602", [...prepared, step("mutate", { risk: "low", requires_approval: false })]],
  ["an audit that does not mutate", "", [step("audit", { mutation: false })]],
  ["a missing file", "S301", [step("observe", { mapping_ref: "m.yaml" })]],
  ["a stray join", "W618", [step("observe", { join: "all_complete" })]],
]);

rules("order", [
  ["mutate without a checkpoint", "V102", [step("constrain"), step("mutate")]],
  [
    "a checkpoint in the same group",
    "V102",
    [step("constrain"), step("checkpoint", together), step("mutate", together)],
  ],
  ["a raised flag without a checkpoint", "F501", [step("observe", { requires_checkpoint: true })]],
  ["precedes, once an edge", "V102", [step("detect"), step("detect", { store_as: "d" }), step("observe")]],
  ["an absent predecessor", "", [step("detect")]],
  ["a soft requirement", "W601", [step("execute")]],
  ["a conflict in a group", "F504", [...prepared, step("mutate", together), step("rollback", together)]],
  ["reading a sibling", "W619", [step("observe", together), explain("${observe}", together)]],
]);

rules("bindings", [
  ["a malformed reference", "B201 B201", [explain(["${a..b}", "${open"])]],
  ["a field that is not there", "B201", [step("observe"), explain("${observe.nope}")]],
  ["a field of a list", "B201", [step("search"), explain("${search.results.id}")]],
  ["a later step, and its own", "B202 B202", [explain(["${observe}", "${explain}"]), step("observe")]],
  ["a contradicting annotation", "B203", [step("observe"), explain("${observe.confidence: string}")]],
  ["a literal of the wrong type", "B203 B203", [step("search", { bind: { scope: ["a"], limit: 1.5 } })]],
  ["a reference of the wrong type", "B203", [step("observe"), step("retrieve", { bind: { target: "${observe}" } })]],
  ["text around a reference", "", [step("observe"), step("retrieve", { bind: { target: "at ${observe}" } })]],
  ["an ambiguous type", "B204", [step("retrieve"), explain("${retrieve.data}")]],
  ["an annotated one", "", [step("retrieve"), explain("${retrieve.data.rows[1:]: array<map<string, integer>>}")]],
  ["an unknown annotation", "B205", [step("retrieve"), explain("${retrieve.data: text}")]],
  ["an input without properties", "", workflow([explain("${a.b.c}")], { inputs: { a: { type: "object" } } })],
  ["an input with properties", "B201", workflow([explain("${a.c}")], { inputs: { a: { properties: { b: {} } } } })],
  ["an unknown and a missing input", "W604 W615", [step("observe", { input_bindings: { tagret: "t", "x-a": 1 } })]],
  ["a mangled reference", "W612", [step("retrieve"), explain([{ "${retrieve.data": "object}" }])]],
  ["a deprecated field", "W603", [step("persist"), explain("${persist.timestamp}")]],
  ["nesting past the limit", "S303", [explain(JSON.parse("[".repeat(65) + "]".repeat(65)))]],
]);

const given = (condition, members) => [step("search", members), explain(1, { condition })];
const gated = (gate, members) => [
  step("verify", { gates: [{ when: "${verify.passed}", action: "stop", ...gate }], ...members }),
];

rules("conditions and gates", [
  ["a syntax error", "V108", given("${search.confidence} = 1")],
  ["not a string", "S303", given(true)],
  ["not a boolean", "B206", given("${search.confidence}")],
  ["ordering across kinds", "B206", given('${search.confidence} > "1"')],
  ["membership in a number", "B206", given("1 in ${search.confidence}")],
  ["an operand of unknown type", "B204", given("${search.results[0]} > 1")],
  ["an optional operand", "W610", given("${search.total_count} > 1")],
  ["a guarded one", "", given("${search.total_count} == null || ${search.total_count} > 1")],
  ["a skippable step", "W610", given("${search.confidence} > 0.5", { condition: "true" })],
  ["a guarded skippable step", "", given("${search} != null && ${search.confidence} > 0.5", { condition: "true" })],
  ["never equal", "W611 W611", given('${search.total_count} == 0.5 || ${search.confidence} in ["a"]')],
  ["an implied phase", "W603", gated({})],
  ["its own store too early", "B202", gated({ phase: "before" })],
  ["skipping too late", "S303", gated({ phase: "after", action: "skip" })],
  ["ending from a group", "S303", gated({ phase: "after", action: "end" }, together)],
]);

const loop = (recovery) => onError("stop", { goto_step: "explain", ...recovery });

rules("recovery", [
  [
    "a loop with context",
    "",
    [explain("${_recovery.why: string}"), step("verify", loop({ inject_context: { why: "${verify.results}" } }))],
  ],
  [
    "context before the target",
    "B202",
    [step("observe", { bind: { target: "${_recovery.a: string}" } }), explain(1, loop())],
  ],
  ["a loop forwards", "V107", [step("verify", loop()), explain(1)]],
  ["a target by capability", "W603", [explain(1, { store_as: "e", ...loop() })]],
  ["a limit without a target", "S304", [explain(1, onError("stop", { max_loops: 2 }))]],
  ["no trigger", "W609", [explain(1, onError("stop", { goto_step: "explain" }, { on_error: undefined }))]],
  ["liveness that is not watched", "W609", [explain(1, onError("stop", "prose", { on_error: ["R406"] }))]],
  ["an unknown code and action", "S303 S303", [explain(1, onError("halt", "prose", { on_error: "R999" }))]],
  ["an escalation", "", [explain(1, escalating), handler()]],
  ["an escalation without a target", "S304", [explain(1, onError("escalate"))]],
  ["an escalation to a plain step", "V107", [explain(1, onError("escalate", { goto_step: "explain" }))]],
  [
    "an escalation with a limit",
    "S303",
    [explain(1, onError("escalate", { goto_step: "help", max_loops: 1 })), handler()],
  ],
  ["a handler that escalates", "V107", [explain(1, escalating), handler(escalating)]],
  ["a handler that is no invoke", "S303", [explain(1, { handler: true })]],
  ["a handler that is never used", "W613", [handler()]],
  [
    "a handler's sight",
    "B202 W610",
    [step("verify", escalating), step("observe"), handler({ condition: "${verify.passed} && ${observe} != null" })],
  ],
  ["reading a handler", "B202", [step("verify", escalating), handler(), explain("${help}")]],
]);

const takesId = { others: { child: workflow([], { inputs: { id: { required: true } } }) } };

rules("invoke", [
  ["an unknown target", "W607", [call("chidl")]],
  ["two targets", "S303", [call("child", { bind: { workflow: "other" } })]],
  ["itself", "V105", [call("main")]],
  ["a cycle", "V105", [call("child")], { others: { child: workflow([call("main")]) } }],
  ["a target that may not be invoked", "V107", [call("child")], { others: { child: scheduled({ every: "1h" }) } }],
  ["the wrong inputs", "S303 S304", [call("child", { bind: { input: { di: 1 } } })], takesId],
  ["an input that is no mapping", "B203", [call("child", { bind: { input: [1] } })]],
  ["options", "", [call("child", { bind: { input: null, options: { timeout: "5m", retry: 2 } } })]],
  [
    "faulty options",
    "S303 W614",
    [call("child", { bind: { options: { timeout: "soon", retry: { backoff: "fast" } } } })],
  ],
]);

rules("approval", [
  [
    "every member",
    "",
    approved({
      mode: "out_of_band",
      shows: ["${constrain.violations}"],
      binds_to: "digest",
      expires: "1h",
      recheck: { source: "${constrain}" },
    }),
  ],
  ["on a step that needs none", "S303", [explain(1, { approval: { approver: { kind: "human" } } })]],
  ["a mandate without its name", "S304", approved({ approver: { kind: "standing_mandate" } })],
  ["faulty members", "S303 S303", approved({ expires: "0s", shows: ["the ${constrain}"] })],
  ["no plan for an unattended run", "W606", scheduled({ every: "1h" }, approved())],
  ["a plan for it", "", scheduled({ every: "1h" }, approved({ when_unattended: "skip" }))],
]);

rules("waiting", [
  ["no timeout", "S304", [step("receive", waiting({ timeout: null }))]],
  ["a capability that cannot wait", "S303", [step("observe", waiting())]],
  ["one agent twice", "S303", [step("synchronize", waiting({ bind: { agents: ["a", "a"] } }))]],
  [
    "liveness as long as the timeout",
    "S303",
    [step("receive", waiting({}, { liveness: { mode: "push", interval: "20m" } }))],
  ],
  [
    "a delegate's task id",
    "S303",
    [step("observe"), step("delegate", waiting({}, { correlate: { task_id: "${observe}" } }))],
  ],
  ["senders without a wait, and none", "S303 S303", [step("delegate", { bind: { accept_from: [] } })]],
  ["a delay in a group", "S303", [explain(1, { delay: "1s", ...together })]],
  ["a wait after the checkpoint", "W608", [...prepared, step("receive", waiting()), step("mutate")]],
  ["a wait before it", "", [step("receive", waiting()), ...prepared, step("mutate")]],
  [
    "a wait beside it",
    "W608",
    [step("constrain"), step("receive", waiting(together)), step("checkpoint", together), step("mutate")],
  ],
  ["a wait beside the step", "", [...prepared, step("receive", waiting(together)), step("mutate", together)]],
  ["the step's own delay", "W608", [...prepared, step("mutate", { delay: "1s" })]],
  ["a delegate's own wait", "", [...prepared, step("delegate", waiting({ requires_checkpoint: true }))]],
  [
    "a nested delay",
    "W608",
    [...prepared, call("child"), step("mutate")],
    { others: { child: workflow([explain(1, { delay: "1s" })]) } },
  ],
]);

function reviewed(quorum, bind, members) {
  const block = {
    verdicts: ["${a.result}", "${b.result}"],
    reviewers: ["a", "b"],
    vocabulary: ["yes", "no"],
    pass_values: ["yes"],
    min_pass: 2,
    pinned_to: "${notes}",
  };
  const steps = [
    explain("${notes}"),
    step("delegate", { store_as: "a", bind: { model_family: "one" } }),
    step("delegate", { store_as: "b", bind: { agent: "b", model_family: "two", ...bind } }),
    step("constrain", { bind: { action_on_violation: "block" }, quorum: { ...block, ...quorum }, ...members }),
  ];
  return workflow(steps, { inputs: { notes: { type: "string" } } });
}
const noNotes = { forbidden_inputs: ["notes"] };

rules("quorum", [
  ["independent reviewers", "", reviewed({ ...noNotes, require_model_families: ["one", "two"] })],
  ["faulty values", "S303 S303 S303", reviewed({ pass_values: ["yes", "ok"], blocking_values: ["yes"], min_full: 3 })],
  ["a reviewer that is no delegate", "V107", reviewed({ reviewers: ["a", "explain"] })],
  ["unknown names", "V107 V107", reviewed({ forbidden_inputs: { a: ["nope"], c: [] } })],
  ["one agent twice", "F504", reviewed({}, { agent: "a" })],
  [
    "unmet demands",
    "F504 F504",
    reviewed({ require_read_only: true, require_model_families: ["three"] }, { read_only: true }),
  ],
  [
    "a family known only at run time",
    "",
    reviewed({ require_model_families: ["three"] }, { model_family: "${notes}" }),
  ],
  ["a leak through a step", "F504", reviewed(noNotes, { task: "${explain}" })],
  [
    "a leak to a reviewer that may see it",
    "",
    reviewed({ forbidden_inputs: { a: ["notes"] } }, { task: "${explain}" }),
  ],
  [
    "a leak through injected context",
    "F504",
    reviewed(noNotes, { task: "${_recovery.hint: object}" }, loop({ inject_context: { hint: "${explain}" } })),
  ],
]);

rules("triggers", [
  ...["0 6 * * mon-FRI", "*/5 0-3,12 1 JAN 0,7", "0 0 29 2 *", "0 0 30 2 MON"].map((cron) => [
    cron,
    "",
    scheduled({ cron }),
  ]),
  ...["0 6 * *", "0 0 30 2 *", "60 * * * *", "0 0 L * *", "@daily", "TZ=UTC 0 6 * * *"].map((cron) => [
    cron,
    "S303",
    scheduled({ cron }),
  ]),
  ["an unknown zone", "S303", scheduled({ cron: "0 6 * * *", timezone: "Mars/Olympus" })],
  ["neither cron nor every", "S303", scheduled({})],
  ["the wrong block", "S303 S304", workflow([], { triggers: [{ kind: "event", schedule: { every: "1h" } }] })],
  [
    "no input for the event",
    "V107",
    workflow([], { triggers: [{ kind: "event", event: { event_type: "e", delivers_to: "e" } }] }),
  ],
  [
    "overlapping runs that conflict",
    "W623",
    scheduled({ every: "1h", overlap: "allow_all" }, [step("persist"), call("child")]),
    { others: { child: workflow([explain(1, onError("rollback"))]) } },
  ],
]);
