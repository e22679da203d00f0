select k.number, {{ entry }}
from {{ given('k', link_types, with_number=true) }} as k
cross join lateral (
    select * from staging.{{ table.ledger_table | name }} as s
    where s._turns and {{ matches('s', table.key, 'k', table.source_database_in_sql) }}
    offset 0
) as e
order by k.number, e._at, e._rank
