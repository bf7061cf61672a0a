version: 2

sources:
  - name: billing
    tables:
      - name: payments
        loaded_at_field: paid_at
        freshness:
          warn_after: {count: 6, period: hour}
          error_after: {count: 12, period: hour}
        columns:
          - name: id
            tests: [unique]

models:
  - name: sales
    description: One row for each settled payment.
    config:
      meta:
        owner: finance@example.com
        criticality: high
    columns:
      - name: customer_id
        tests: [not_null]
  - name: daily_sales
    config:
      meta:
        sla: 26h

exposures:
  - name: sales_overview
    type: dashboard
    url: https://bi.example.com/sales
    owner: {email: sales@example.com}
    depends_on: ["ref('daily_sales')"]
