# Standard version: 1.1
#
# With a worker running:
#   invoq run deploy --as ravi --input '{"service": "checkout", "version": "1.4.0"}' --wait
# Two people other than ravi must approve. A version such as 1.5.0-broken fails its check.

deploy:
  goal: Put a version of a service live, or else leave the last one live and page whoever is on call.
  risk: high
  x-on-fail: rollback
  # Held until any rollback has ended, so the next deploy never starts on top of a bad one.
  x-concurrency: [{ limit: 1, key: "${service}" }]
  workflow_extensions: { requires: [approval@1, recovery@1] }
  inputs:
    service: { type: string, required: true, pattern: "^[a-z0-9-]+$" }
    version: { type: string, required: true }
  steps:
    - capability: delegate
      purpose: Put the version live.
      store_as: release
      timeout: 10m
      requires_approval: true
      x-forbid-self: true
      approval:
        approver: { kind: human, role: ops, min_approvers: 2 }
        shows: ["${service}", "${version}"]
        expires: 4h
      input_bindings:
        agent: deployer
        task: { service: "${service}", version: "${version}" }
      failure_modes:
        # Not on F502: a deploy that was rejected changed nothing, and should wake nobody.
        - condition: The deployer failed or timed out.
          on_error: [R401, R402]
          action: escalate
          recovery: { goto_step: page }

    - capability: check-health
      purpose: Verify that the new version is live and well.
      store_as: health
      timeout: 2m
      input_bindings: { service: "${service}" }
      failure_modes:
        - condition: The service is not well on the new version, or could not be checked.
          on_error: [R401, R402]
          when: ${health.ok} != true || ${health.version} != ${version}
          action: escalate
          recovery: { goto_step: page }

    - capability: invoke
      purpose: Page whoever is on call.
      store_as: page
      handler: true
      workflow_id: page_on_call
      input_bindings:
        input: { text: "The deploy of ${service} ${version} failed, and is being rolled back." }

page_on_call:
  goal: Get the attention of whoever is on call.
  risk: low
  inputs:
    text: { type: string, required: true }
  steps:
    - capability: send-page
      purpose: Ring the pager.
      store_as: page
      # Short, since the caller's rollback waits for it.
      timeout: 30s
      input_bindings: { text: "${text}" }
