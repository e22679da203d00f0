{# Stores folded rows, with their relation. Bit n of `_keep` says that column n keeps its stored value. #}
{% extends 'routing/sql/route.sql' %}
{% from 'db/sql/macros.sql' import given %}
{% from 'routing/sql/stored.sql' import old_columns %}
{% set bookkeeping = {
    '_row': 'tid', '_keep': 'varbit', '_state': 'text', '_position': 'base64', '_delete_position': 'base64',
    '_arrival': 'bigint', '_cells': 'jsonb', '_missing': 'boolean', '_lsn': 'bigint', '_coordinates': 'jsonb',
} %}

{% block rows %}
merged as (
    select
        i._row, i._state, i._position, i._delete_position, i._arrival, i._cells, i._missing, i._coordinates,
        greatest(i._lsn, s._lsn) as _lsn,
    {% for column in table.columns %}
        case when get_bit(i._keep, {{ loop.index0 }}) = 1 then s.{{ column | name }} else i.{{ column | name }} end as {{ column | name }},
    {% endfor %}
        case when i._row is not null then array_remove(array[
        {% for column in table.columns %}
            case when get_bit(i._keep, {{ loop.index0 }}) is distinct from 1 and i.{{ column | name }} is distinct from s.{{ column | name }} then {{ column | literal }} end{{ ',' if not loop.last }}
        {% endfor %}
        ], null) end as _changed,
        {{ old_columns(table, stored) | indent(8) }}
    from (
        select * from {{ given('v', table.columns.values() | list + bookkeeping.values() | list) | indent(8) }} as v
        offset 0
    ) as i ({{ table.columns | names }}, {{ bookkeeping | join(', ') }})
    left join lateral (
        select * from staging.{{ table.staging | name }} where i._row is not null and ctid = i._row offset 0
    ) as s on true
)
{% endblock %}

{% block writes %}
{% set written = table.columns | list + ['_state', '_position', '_delete_position', '_arrival', '_cells', '_missing', '_lsn', '_resolved']
    + (['_store', '_business_date'] if table.routed else []) %}
{% if table.relation %}
{% set relation = table.relation %}
{% set own_tenant = relation.tenant not in relation.key %}
{% set held = table.relation_links | list + ([relation.tenant] if own_tenant else [])
    + ['_business_date', 'last_source_coordinates', 'last_ordering_token', 'updated_at'] %}
related as (
    -- Only a row whose newest event other than a delete is in this batch has coordinates.
    insert into cdc.{{ relation.name | name }} (source_database, {{ relation.key | names }}, {{ held | names }})
    select
        %(source_database)s, {{ (table.key + table.relation_links) | names }}{{ ', _store' if own_tenant }},
        _business_date, _coordinates, substr(_position, 1, length(_position) - %(tail_bytes)s), now()
    from routed
    where _coordinates is not null
    on conflict ({{ relation.key | names }}, source_database) do update
    set ({{ held | names }}) = ({{ held | names('excluded') }})
),
{% endif %}
inserted as (
    insert into staging.{{ table.staging | name }} (source_database, _version, _staged_at, {{ written | names }})
    select %(source_database)s, %(version)s, now(), {{ written | names }}
    from routed
    where _row is null
),

updated as (
    update staging.{{ table.staging | name }} as s
    set (_version, _staged_at, {{ written | names }}) = (%(version)s, now(), {{ written | names('r') }})
    from routed as r
    where s.ctid = r._row and r._row is not null
)
{%- endblock %}
