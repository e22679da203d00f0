{# For each key, the versions that start from its time on, and the one that reaches that time. #}
{% set since = 'k.c' ~ (table.key | length) %}
select
    k.number, v._row::text, v._valid_from, v._valid_to, array[{{ table.columns | names_as_text('v') }}], v._cells,
    {{ 'v._store' if table.routed else 'null' }}::text
from {{ given('k', key_types + ['timestamptz'], with_number=true) }} as k
cross join lateral (
    (
        select s.ctid as _row, s.* from staging.{{ table.versions_table | name }} as s
        where {{ matches('s', table.key, 'k') }} and s._valid_from < {{ since }}
        order by s._valid_from desc
        limit 1
    )
    union all
    select s.ctid, s.* from staging.{{ table.versions_table | name }} as s
    where {{ matches('s', table.key, 'k') }} and s._valid_from >= {{ since }}
    offset 0
) as v
where coalesce(v._valid_to >= {{ since }}, true)
order by k.number, v._valid_from
