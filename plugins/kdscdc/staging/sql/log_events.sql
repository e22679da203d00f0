{# Adds the events that the log lacks, and records them as changed keys. #}
{% from 'db/sql/macros.sql' import given, numbered_columns %}
{% from 'curation/sql/record.sql' import record %}
with logged as (
    insert into staging.{{ table.log | name }} as h
        (source_database, {{ table.columns | names }}, _event_id, _op, _changed_at{{ ', _store' if table.routed }})
    select
        %(source_database)s, {{ table.columns | names }}, _event_id, left(_event_id, 1),
        timestamptz 'epoch' + _changed_at * interval '1 microsecond'{{ ', ' ~ table.tenant | name if table.routed }}
    from {{ given('v', table.columns.values() | list + ['text', 'bigint']) | indent }}
        as v ({{ table.columns | names }}, _event_id, _changed_at)
    on conflict ({{ table.key | names }}, _event_id, source_database)
    {% if replay %}
    do update set
        {% for column in table.columns %}
        {{ column | name }} = coalesce(h.{{ column | name }}, excluded.{{ column | name }}){{ ',' if not loop.last }}
        {% endfor %}
    where
        {% for column in table.columns %}
        {{ 'or ' if not loop.first }}(h.{{ column | name }} is null and excluded.{{ column | name }} is not null)
        {% endfor %}
    {% else %}
    do nothing
    {% endif %}
    returning {{ carried.stored | names }}
),

images (side, changed_columns, {{ numbered_columns(carried.names) }}) as (
    select 'after', null::text[], * from logged
)
{{ record('images', carried.input.name, carried.names) }}
