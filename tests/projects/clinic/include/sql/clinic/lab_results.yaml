description: It joins no parent, so its tenant can only come from routing.
strategy: merge
key: id
partition: {by: tenant}
changed_keys:
  - from: results.id
  - from: analytes.name
    through:
      - {match: results.analyte, take: id}
