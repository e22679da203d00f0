seeds:
  - name: products
    config:
      column_types: {code: varchar(3)}
    columns:
      - {name: product, data_tests: [unique]}
