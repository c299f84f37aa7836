agents:
  - id: courier
    status: available
    protocol: http
    entry_point: ${env:COURIER_URL:-http://127.0.0.1:8700}/book
    rollback_endpoint: ${env:COURIER_URL:-http://127.0.0.1:8700}/cancel
    capabilities: [book_pickup]
