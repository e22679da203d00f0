description: One row for each invoice line.
strategy: merge
key: line_id
changed_keys:
  - from: invoice_lines.id
  - from: invoices.id
    through:
      - {match: invoice_lines.invoice_id, take: id}
