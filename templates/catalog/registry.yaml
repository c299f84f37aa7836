# yaml-language-server: $schema=../node_modules/invoq/dist/schemas/registry.json
agents:
  - id: courier
    status: available
    protocol: function # or http, cli, mcp
    entry_point: ../workers/courier.ts#book
    rollback_endpoint: ../workers/courier.ts#cancel
    status_endpoint: ../workers/courier.ts#status
