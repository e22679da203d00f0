select
    array[{{ table.columns | names_as_text('s') }}],
    s._state, s._position, s._delete_position, s._arrival, s._cells, s._staged_at
from {{ given('k', types) }} as k
cross join lateral (
    select * from staging.{{ table.staging | name }} as s where {{ matches('s', table.key, 'k') }} limit 1
) as s
