select array[{{ table.key | names_as_text('e') }}], min(k.c{{ table.link | length }})
from {{ given('k', parent_types + ['bigint']) }} as k
cross join lateral (
    select {{ table.key | names('s') }} from staging.{{ table.ledger_table | name }} as s
    where s._turns and {{ matches('s', table.link, 'k') }}
    offset 0
) as e
group by {{ table.key | names('e') }}
