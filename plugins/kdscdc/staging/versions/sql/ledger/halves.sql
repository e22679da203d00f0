{# A key that has several spellings is given in one. #}
select
    first_value(array[{{ table.key | names_as_text('e') }}]) over (partition by {{ table.key | names('e') }}),
    {{ entry }}
from {{ given('k', ['bytes']) }} as k
cross join lateral (
    select * from staging.{{ table.ledger_table | name }} as s
    where {{ matches('s', ['_key_change'], 'k') }} and s.{{ table.key[0] | name }} is not null
    offset 0
) as e
