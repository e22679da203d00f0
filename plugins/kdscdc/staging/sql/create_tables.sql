{# Creates whichever of a table's staging, history log and relation are missing. #}
{% macro declared(columns) %}
{% for column in columns %}
    {{ column | name }} {{ table.columns[column] }}{{ ' not null' if column in table.key }},
{% endfor %}
{% endmacro %}
{# Keys come first in every index: they tell rows apart, and source_database seldom does. #}
create table if not exists staging.{{ table.staging | name }} (
    _arrival bigint not null,
    _lsn bigint not null,
    _staged_at timestamptz not null,
{% if table.routed %}
    _business_date date,
    _store {{ table.tenant_type }},
{% endif %}
    _version smallint not null,
    _resolved boolean not null,
    _missing boolean not null,
    _state text collate "C" not null,
    source_database text collate "C" not null,
{{ declared(table.columns) }}
    _position bytea,
    _delete_position bytea,
    _cells jsonb,
    primary key ({{ table.key | names }}, source_database)
) with (fillfactor = 90);

{% if table.history %}
create table if not exists staging.{{ table.log | name }} (
    _changed_at timestamptz not null,
{% if table.routed %}
    _store {{ table.tenant_type }} not null,
{% endif %}
    _op text not null,
    _event_id text collate "C" not null,
    source_database text collate "C" not null,
{{ declared(table.columns) }}
    primary key ({{ table.key | names }}, _event_id, source_database)
);
{% endif %}

{% if table.relation and new_relation %}
{% set relation = table.relation %}
{% set own_tenant = relation.tenant not in relation.key %}
create table cdc.{{ relation.name | name }} with (fillfactor = 90) as
select
    source_database,
{% for column, known_as in zip(table.key, relation.key) %}
    {{ column | name }} as {{ known_as | name }},
{% endfor %}
{% for column in table.relation_links %}
    {{ column | name }},
{% endfor %}
{% if own_tenant %}
    _store as {{ relation.tenant | name }},
{% endif %}
    _business_date,
    '{}'::jsonb as last_source_coordinates,
    substr(_position, 1, length(_position) - {{ tail_bytes }}) as last_ordering_token,
    _staged_at as updated_at
from staging.{{ table.staging | name }}
where ({{ table.route_columns | names }}) is not null;

alter table cdc.{{ relation.name | name }} add primary key ({{ relation.key | names }}, source_database);
{% endif %}
