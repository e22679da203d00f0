{# For each key, the entries from its time on, and the last one before. #}
{% set since = 'k.c' ~ (table.key | length) %}
select k.number, e._row::text, {{ entry }}
from {{ given('k', key_types + ['bigint'], with_number=true) }} as k
cross join lateral (
    (
        select s.ctid as _row, s.* from staging.{{ table.ledger_table | name }} as s
        where {{ matches('s', table.key, 'k') }} and s._at < {{ since }}
        order by s._at desc, s._rank desc
        limit 1
    )
    union all
    select s.ctid, s.* from staging.{{ table.ledger_table | name }} as s
    where {{ matches('s', table.key, 'k') }} and s._at >= {{ since }}
    offset 0
) as e
order by k.number, e._at, e._rank
