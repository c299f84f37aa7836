# Standard version: 1.1
#
# The invoices are read from .invoq/example/invoices.json. Until you write that file, a night has nothing to do:
#   [{"number": "R-1", "customer": "C-7", "email": "mira@example.com", "due": "2025-01-31"}]
# To run it now: invoq run chase_overdue_invoices --wait

chase_overdue_invoices:
  goal: Send a reminder for every overdue invoice, and tell accounts how it went.
  risk: medium
  workflow_extensions: { requires: [triggers@1] }
  triggers:
    - kind: schedule
      schedule: { cron: "30 2 * * *", timezone: Europe/Berlin, overlap: skip }
  # `overlap` sees only scheduled runs. This keeps those started by hand apart too.
  x-concurrency: [{ limit: 1 }]
  steps:
    - capability: list-overdue
      purpose: Find the invoices that are past their date.
      store_as: overdue
      gates:
        - when: ${overdue.invoices} == []
          phase: after
          action: end
          message: Nothing is overdue.

    - capability: invoke
      purpose: Chase each of them.
      store_as: chased
      workflow_id: chase_invoice
      x-for-each: { items: "${overdue.invoices}", as: invoice, concurrency: 5, on_error: continue }

    - capability: sum-up-reminders
      purpose: Count the reminders, and name the invoices that failed.
      store_as: summary
      input_bindings: { invoices: "${overdue.invoices}", outcomes: "${chased.result.items}" }

    - capability: send-mail
      purpose: Tell accounts.
      store_as: mail
      input_bindings: { to: accounts@example.com, text: "${summary.text}" }

chase_invoice:
  goal: Remind a customer of one invoice.
  risk: medium
  x-concurrency: [{ limit: 1, key: "${invoice.customer}" }]
  inputs:
    invoice:
      type: object
      required: true
      properties:
        number: { type: string }
        customer: { type: string }
        email: { type: string }
        due: { type: string }
  steps:
    - capability: send-mail
      purpose: Send the reminder.
      store_as: mail
      input_bindings:
        to: "${invoice.email}"
        text: "Invoice ${invoice.number} was due on ${invoice.due}. Please pay it this week."
