# Next year's plan for a small subscription business. Money is in euros unless a name says otherwise.
# The handlers are the functions of model.py. Each takes its parameters and its parents' outputs by name.

# A figure lives only in its task's outputs, which Watchpot keeps for each scenario and replaces in one step.
x-figure: &figure
  scenarios: true
  atomic: true
  timeout: 30s

tasks:
  actuals:
    description: Stands for actuals.txt. Touch it when that file changes.
    source: true

  ledger:
    description: Where the year starts. All scenarios share it.
    after: actuals
    atomic: true
    run: |
      cat actuals.txt >> "$WATCHPOT_OUTPUT"
      printf '\ndigest=%s\n' "$(cksum < actuals.txt)" >> "$WATCHPOT_OUTPUT"

  customers:
    <<: *figure
    after: ledger
    params: {growth: 0.25}
    handler: customers

  revenue:
    <<: *figure
    after: customers
    params: {price_usd: 1500, eur_per_usd: 0.9}
    handler: revenue

  headcount:
    <<: *figure
    after: customers
    params: {customers_per_person: 60}
    handler: headcount

  payroll:
    <<: *figure
    description: People are paid from it, so in base it runs before all other work.
    core: true
    after: headcount
    params: {salary: 50000}
    handler: payroll

  costs:
    <<: *figure
    after: [payroll, customers]
    params: {rent: 60000, cost_per_customer: 100}
    handler: costs

  profit:
    <<: *figure
    after: [revenue, costs]
    params: {tax_rate: 0.25}
    handler: profit

  cash:
    <<: *figure
    after: [ledger, profit]
    handler: cash

  export:
    description: Publishes the plan. There is one plan.json, so it runs only in base, and only when asked.
    manual: true
    after: [revenue, costs, profit, cash]
    run: cp "$WATCHPOT_INPUTS" plan.json
