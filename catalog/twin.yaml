# Standard version: 1.1
#
# A digital twin of a fleet of warehouse robots. With a worker running:
#   invoq run digital_twin_bootstrap --input '{"user_input": {"domain": "warehouse robots"}}' --wait
# It asks for two approvals: one to change the twin, and one to check the change.

x-user-input: &user_input
  type: object
  required: true
  properties:
    domain: { type: string, description: Names the twin. Every domain reads the same sample events. }
    constraints:
      type: object
      properties:
        max_changes: { type: integer, description: "How many robots one sync may correct. Default: 3." }
        zones: { type: array, items: { type: string }, description: "Where it may correct them. Default: anywhere." }
        soak_seconds: { type: number, description: How long a change stands before its check. 5 or more times out. }

x-world-state: &world_state
  type: object
  properties:
    world_id: { type: string }
    as_of: { type: string, description: Events up to this time are accounted for. }
    entities: { type: array, items: { type: object }, description: "Robots, each {id, zone, battery, at}." }

x-restore-on-error: &restore_on_error
  - condition: The step failed, timed out or was rejected, so the twin may hold a change that nothing has checked.
    on_error: [R401, R402, F502]
    action: rollback

world_model_build:
  goal: Model the fleet as it stood when the shift began.
  risk: low
  inputs:
    user_input: *user_input
  steps:
    - capability: retrieve
      domain: twin
      purpose: Fetch the records that the model must answer to.
      store_as: retrieve_out
      input_bindings: { target: check-ins }

    - capability: observe
      domain: twin
      purpose: Take each robot's first reading.
      store_as: observe_out
      input_bindings: { target: fleet }

    - capability: detect
      domain: twin.entity
      purpose: Find out which robots there are.
      store_as: detect_out
      input_bindings: { data: "${observe_out.observation.readings: array<object>}", pattern: robot }

    - capability: classify
      domain: twin
      purpose: Mark each as working, charging or low.
      store_as: classify_out
      input_bindings: { item: "${detect_out.matches: array<object>}" }

    - capability: integrate
      domain: twin
      purpose: Put the readings and their marks on one timeline.
      store_as: integrate_out
      input_bindings:
        sources: ["${detect_out.matches: array<object>}", "${classify_out.labels: array<object>}"]

    - capability: state
      domain: twin
      purpose: Write down the baseline.
      store_as: state_out
      input_bindings:
        scope: ${user_input.domain}
        observations: "${integrate_out.merged.observations: array<object>}"

    - capability: transition
      domain: twin
      purpose: Work out where each battery will be in an hour.
      store_as: transition_out
      input_bindings: { from_state: "${state_out.state}" }

    - capability: attribute
      domain: twin
      purpose: Name the zone behind each battery that runs low.
      store_as: attribute_out
      input_bindings: { effect: "${transition_out.effects: array<object>}" }

    - capability: measure
      domain: twin.uncertainty
      purpose: Say how old the readings are.
      store_as: measure_out
      input_bindings: { target: "${state_out.state}", metric: age }

    - capability: audit
      domain: twin
      purpose: Note which events the baseline came from.
      store_as: audit_out
      input_bindings:
        event:
          world: "${state_out.state.world_id: string}"
          built_from: "${state_out.evidence_anchors: array<string>}"

    - capability: ground
      domain: twin
      purpose: Trace every robot back to a record.
      store_as: ground_out
      input_bindings:
        claim: Every robot in the model has checked in.
        sources: ["${state_out.entities: array<object>}", "${retrieve_out.data: array<object>}"]

    - capability: simulate
      domain: twin
      purpose: Play out four hours in which no robot changes zone.
      store_as: simulate_out
      input_bindings: { scenario: "${state_out.state}", steps: 4 }

    - capability: explain
      domain: twin.model
      purpose: Sum the model up for the shift lead.
      store_as: explain_out
      input_bindings:
        conclusion:
          fleet: "${state_out.entities: array<object>}"
          grounded: ${ground_out.grounded}
          outcomes: "${simulate_out.outcomes: array<object>}"
  success:
    - ${ground_out.grounded} == true

digital_twin_sync_loop:
  goal: Correct the twin where the fleet has drifted from it, and keep no correction that was not checked.
  risk: high
  workflow_extensions: { requires: [approval@1] }
  inputs:
    user_input: *user_input
    previous_world_state: *world_state
    world_state_out: *world_state
  steps:
    - capability: receive
      domain: twin
      purpose: Read what the robots have reported since the previous state.
      store_as: receive_out
      input_bindings:
        filter: { after: "${previous_world_state.as_of}" }
      gates:
        - when: ${receive_out.data} == []
          phase: after
          action: end
          message: The fleet has reported nothing since then.

    - capability: search
      domain: twin
      purpose: Pick the state to start from, which is the first one given, or else the stored twin.
      store_as: search_out
      input_bindings:
        query: { domain: "${user_input.domain}", given: ["${previous_world_state}", "${world_state_out}"] }

    - capability: transform
      domain: twin
      purpose: Turn the events into readings.
      store_as: transform_out
      input_bindings: { input: "${receive_out.data}", target_format: reading }

    - capability: integrate
      domain: twin
      purpose: Put old and new readings on one timeline.
      store_as: integrate_out
      input_bindings:
        sources: ["${search_out.results[0].entities: array<object>}", "${transform_out.output: array<object>}"]

    - capability: detect
      domain: twin.entity
      purpose: Keep the last word from each robot.
      store_as: detect_entity_out
      input_bindings: { data: "${integrate_out.merged.observations: array<object>}", pattern: robot }

    - capability: classify
      domain: twin
      purpose: Mark each as working, charging or low.
      store_as: classify_out
      input_bindings: { item: "${detect_entity_out.matches: array<object>}" }

    - capability: state
      domain: twin
      purpose: Write down the fleet as it is now.
      store_as: state_out
      input_bindings: { scope: "${user_input.domain}", observations: "${classify_out.labels: array<object>}" }

    - capability: compare
      domain: twin
      purpose: Rank the robots by the battery that they have lost.
      store_as: compare_state_out
      input_bindings:
        options: ["${search_out.results[0]: object}", "${state_out.state}"]

    - capability: transition
      domain: twin
      purpose: Work out what the robots should have reported.
      store_as: transition_out
      input_bindings: { from_state: "${search_out.results[0]: object}", to_state: "${state_out.state}" }

    - capability: detect
      domain: twin.drift
      purpose: Find those that reported something else.
      store_as: detect_anomaly_out
      input_bindings:
        pattern: drift
        data:
          expected: "${transition_out.effects: array<object>}"
          observed: "${state_out.entities: array<object>}"

    - capability: measure
      domain: twin.risk
      purpose: Say what share of the fleet the twin has wrong.
      store_as: measure_risk_out
      input_bindings:
        metric: share
        target:
          drifts: "${detect_anomaly_out.matches: array<object>}"
          fleet: "${state_out.entities: array<object>}"

    - capability: predict
      domain: twin
      purpose: Name the robots that will be low in an hour.
      store_as: predict_out
      input_bindings:
        target: low batteries
        conditions: { fleet: "${state_out.entities: array<object>}" }

    - capability: plan
      domain: twin
      purpose: Draft one correction for each robot that drifted.
      store_as: plan_out
      input_bindings: { goal: Match the fleet., context: "${detect_anomaly_out.matches: array<object>}" }

    - capability: constrain
      domain: twin
      purpose: Refuse a plan that changes too much, or reaches into other zones.
      store_as: constrain_out
      input_bindings:
        target: "${plan_out.steps: array<object>}"
        constraints:
          - { name: change_policy, max_changes: "${user_input.constraints.max_changes}" }
          - { name: least_privilege, zones: "${user_input.constraints.zones}" }

    - capability: checkpoint
      domain: twin
      purpose: Keep a copy of the twin to go back to.
      store_as: checkpoint_out
      input_bindings: { scope: "${state_out.state.world_id: string}" }

    - capability: mutate
      domain: twin
      purpose: Write the corrections into the twin.
      store_as: mutate_out
      condition: ${constrain_out.compliant} && ${plan_out.steps} != []
      approval:
        approver: { kind: human }
        shows: ["${user_input.domain}", "${plan_out.steps}"]
      input_bindings:
        target: "${state_out.state.world_id: string}"
        checkpoint_id: ${checkpoint_out.checkpoint_id}
        operation:
          baseline: "${search_out.results[0].entities: array<object>}"
          corrections: "${plan_out.steps: array<object>}"
          known_changes: "${checkpoint_out.twin.changes: array<string>}"
      failure_modes: *restore_on_error

    - capability: execute
      domain: twin
      purpose: Read the twin back, and look for drift again.
      store_as: execute_out
      condition: ${mutate_out} != null
      timeout: 5s
      input_bindings:
        code: drift-check
        environment:
          world_id: "${state_out.state.world_id: string}"
          observed: "${state_out.entities: array<object>}"
          soak_seconds: ${user_input.constraints.soak_seconds}
      failure_modes: *restore_on_error

    - capability: verify
      domain: twin
      purpose: Pass the change only if no drift is left.
      store_as: verify_out
      condition: ${mutate_out} != null
      input_bindings: { target: "${execute_out.result: array<object>}", conditions: [no drift] }
      failure_modes: *restore_on_error

    - capability: rollback
      domain: twin
      purpose: Take back a change that did not pass.
      store_as: rollback_out
      condition: ${verify_out.passed} == false
      input_bindings: { checkpoint_id: "${checkpoint_out.checkpoint_id}" }

    - capability: audit
      domain: twin
      purpose: Note what was found, and what became of the twin.
      store_as: audit_out
      input_bindings:
        event:
          world: "${state_out.state.world_id: string}"
          share_adrift: ${measure_risk_out.value}
          change: ${mutate_out}
          verified: ${verify_out.passed}
          restored: ${rollback_out.restored}

    - capability: explain
      domain: twin.sync
      purpose: Sum the sync up for the shift lead.
      store_as: explain_out
      input_bindings:
        conclusion:
          plan: "${plan_out.steps: array<object>}"
          violations: "${constrain_out.violations: array<string>}"
          verified: ${verify_out.passed}
  success:
    - ${detect_anomaly_out.detected} != true || ${verify_out.passed} == true

digital_twin_bootstrap:
  goal: Bring a twin up to date, from a given world state or from a new model.
  risk: high
  inputs:
    user_input: *user_input
    world_state_out: *world_state
  steps:
    - capability: invoke
      purpose: Build a model, since none was given.
      store_as: world_model_out
      workflow_id: world_model_build
      condition: ${world_state_out} == null
      input_bindings:
        input: { user_input: "${user_input}" }

    - capability: invoke
      purpose: Catch up from the new model.
      store_as: sync_out
      workflow_id: digital_twin_sync_loop
      condition: ${world_state_out} == null
      input_bindings:
        input:
          user_input: ${user_input}
          previous_world_state: "${world_model_out.result.state_out.state: object}"

    - capability: invoke
      purpose: Catch up from the given state.
      store_as: sync_existing_out
      workflow_id: digital_twin_sync_loop
      condition: ${world_state_out} != null
      input_bindings:
        input: { user_input: "${user_input}", previous_world_state: "${world_state_out}" }
