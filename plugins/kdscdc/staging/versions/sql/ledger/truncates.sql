select e.ctid::text, {{ entry }} from staging.{{ table.ledger_table | name }} as e
where e.{{ table.key[0] | name }} is null and e.source_database = %(source_database)s
