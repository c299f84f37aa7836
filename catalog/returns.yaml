# Standard version: 1.1

return_order:
  goal: Take an order back, and leave the customer either fully served or exactly as they were.
  risk: high
  x-on-fail: rollback
  workflow_extensions: { requires: [approval@1] }
  inputs:
    order: { type: string, required: true }
  steps:
    - capability: find-order
      purpose: Look the order up.
      store_as: found
      input_bindings: { order: "${order}" }

    - capability: invoke
      purpose: Give the customer their money back.
      store_as: refund
      workflow_id: refund_payment
      input_bindings:
        input: { order: "${order}" }

    # Needs nothing from the refund, so it runs while finance decides.
    - capability: write-letter
      purpose: Word the confirmation.
      store_as: letter
      after_deferral: run
      input_bindings: { order: "${order}", customer: "${found.customer}" }

    - capability: delegate
      purpose: Have the parcel picked up.
      store_as: pickup
      timeout: 30s
      input_bindings:
        agent: courier
        task: { order: "${order}", postcode: "${found.postcode}" }
        constraints: { capabilities: [book_pickup] }

    - capability: send-mail
      purpose: Tell the customer.
      store_as: mail
      input_bindings:
        to: "${found.email}"
        text: "${letter.text} Your pickup is ${pickup.result.booking: string}."
  success:
    - ${pickup.accepted} == true

refund_payment:
  goal: Refund an order, with the consent of finance.
  risk: high
  workflow_extensions: { requires: [approval@1] }
  inputs:
    order: { type: string, required: true }
  steps:
    - capability: price-refund
      purpose: Work out what is owed.
      store_as: price
      input_bindings: { order: "${order}" }
      gates:
        - when: ${price.cents} <= 0
          phase: after
          action: end
          message: Nothing was paid, so nothing is owed.

    - capability: pay-out
      purpose: Pay the refund to the customer's card.
      store_as: payout
      requires_approval: true
      approval:
        approver: { kind: human, role: finance }
        shows: ["${order}", "${price}"]
        expires: 3d
        when_unattended: defer_to_queue
      input_bindings: { order: "${order}", cents: "${price.cents}" }
