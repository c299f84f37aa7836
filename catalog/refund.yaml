# Standard version: 1.1
#
# With a worker running. The id keeps a request that is sent twice from being paid twice:
#   invoq run refund --id refund-A-1001 --input '{"order": "A-1001", "message": "A seam is torn. 40 EUR back?"}' --wait
# Ask for "a full refund" instead, and it waits for finance.

refund:
  goal: Answer a request for a refund, and leave no payout that the customer was not told of.
  risk: high
  x-on-fail: rollback
  workflow_extensions: { requires: [approval@1] }
  inputs:
    order: { type: string, required: true }
    message: { type: string, required: true, description: What the customer wrote. }
  steps:
    - capability: find-order
      purpose: Look the order up.
      store_as: found
      input_bindings: { order: "${order}" }

    - capability: price-refund
      purpose: Work out what the customer paid.
      store_as: paid
      input_bindings: { order: "${order}" }

    - capability: delegate
      purpose: Draft the decision and the reply.
      store_as: draft
      input_bindings:
        agent: drafter
        task: { customer: "${found.customer}", message: "${message}", paid_cents: "${paid.cents}" }

    - capability: pay-out
      purpose: Pay the refund to the customer's card.
      store_as: payout
      requires_approval: true
      # Written as the case that needs nobody, so that an amount that is missing or no number asks too.
      x-approve-unless: ${draft.result.cents} <= 10000
      approval:
        approver: { kind: human, role: finance }
        shows: ["${order}", "${message}", "${paid}", "${draft.result}"]
        expires: 3d
      input_bindings: { order: "${order}", cents: "${draft.result.cents}" }

    - capability: send-mail
      purpose: Tell the customer.
      store_as: mail
      input_bindings: { to: "${found.email}", text: "${draft.result.reply}" }
