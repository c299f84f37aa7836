agents:
  - id: courier
    status: available
    protocol: http
    entry_point: ${env:COURIER_URL:-http://127.0.0.1:8700}/book
    rollback_endpoint: ${env:COURIER_URL:-http://127.0.0.1:8700}/cancel
    status_endpoint: ${env:COURIER_URL:-http://127.0.0.1:8700}/status
    capabilities: [book_pickup]

  - id: scribe
    description: Writes its task to a file in .agent/notes. With the input {"fail":true} it then fails, and is rolled back.
    status: available
    protocol: cli
    entry_point: [node, --import, tsx, ../workers/agents/scribe.ts, write, "${env:SCRIBE_FOLDER:-../.agent/notes}"]
    rollback_endpoint:
      [node, --import, tsx, ../workers/agents/scribe.ts, erase, "${env:SCRIBE_FOLDER:-../.agent/notes}"]
    capabilities: [write_note]

  - id: drafter
    description: Reads a customer's message, and drafts a refund and a reply.
    status: available
    protocol: function
    entry_point: ../workers/agents/drafter.ts#draft
    read_only: true

  - id: deployer
    description: Puts a version of a service live. Its rollback brings back the version before.
    status: available
    protocol: cli
    direct: false # or "invoq agent invoke" would get round the approvers in deploy.yaml
    cwd: ..
    entry_point: [node, --import, tsx, workers/agents/deployer.ts, release]
    rollback_endpoint: [node, --import, tsx, workers/agents/deployer.ts, withdraw]
    env: { EXAMPLE_DATA: "${env:EXAMPLE_DATA:-.invoq/example}" }
