sources:
  - name: till
    schema: raw
    tables:
      - name: customers
        columns:
          - {name: email, data_tests: [not_null]}
      - name: orders
      - {name: lines, identifier: items}

models:
  - name: stg_customers
    columns:
      - {name: email, data_tests: [unique]}
