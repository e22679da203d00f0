{# Has the history targets look again at the logged events whose `by` columns are among the given values. #}
{% from 'db/sql/macros.sql' import given, matches, numbered_columns %}
{% from 'curation/sql/record.sql' import record %}
with images (side, changed_columns, {{ numbered_columns(carried.names) }}) as (
    select 'before', null::text[], h.*
    from {{ given('k', by.types) | indent }} as k
    cross join lateral (
        select {{ carried.stored | names('h') }} from staging.{{ by.input.stored_in | name }} as h
        where {{ matches('h', by.stored, 'k') }}
        offset 0
    ) as h
)
{{ record('images', by.input.name, carried.names) }}
