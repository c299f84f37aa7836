# yaml-language-server: $schema=../node_modules/invoq/dist/schemas/workflows.json
refund:
  goal: Refund an order once a person agrees, and have the parcel picked up.
  risk: high
  spec_version: "1.1"
  workflow_extensions: { requires: [approval@1] }
  x-on-fail: rollback # a run that fails undoes all that it did
  inputs:
    order: { type: string, required: true }
    postcode: { type: string, default: "10115" } # the courier fails on 00000
  steps:
    - capability: price-order
      purpose: Work out what is owed.
      store_as: price
      input_bindings: { order: "${order}" }

    - capability: pay-out
      purpose: Pay the customer back.
      store_as: payout
      requires_approval: true
      approval: { approver: { kind: human }, expires: 1d }
      input_bindings: { order: "${order}", cents: "${price.cents}" }

    - capability: delegate
      purpose: Book a pickup of the parcel.
      store_as: pickup
      input_bindings:
        agent: courier
        task: { postcode: "${postcode}" }
