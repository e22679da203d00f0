sources:
  - name: raw
    schema: "{{ target.schema }}_raw"
    tables:
      - name: stores
      - name: customers
      - name: orders
      - name: order_events
      - name: items
      - name: item_bumps
