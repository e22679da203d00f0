models:
  - name: orders
    description: One row for each of a shop's orders.
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: total
        description: 100% of what its items cost.
        data_tests:
          - not_null:
              config: {where: "status = 'paid'"}
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [open, paid]}
              config: {severity: warn}
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: "ref('stg_customers')", field: customer_id}
      - name: day
        data_tests:
          - not_null:
              config: {error_if: "> 2", warn_if: "> 1"}
  - name: product_sales
    config:
      meta: {across_tenants: true, owner: the bakers}
