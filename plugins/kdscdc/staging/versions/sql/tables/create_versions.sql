create table if not exists staging.{{ table.versions_table | name }} (
    _valid_from timestamptz not null,
    _valid_to timestamptz,
{% if table.routed %}
    _store {{ table.tenant_type.definition }},
{% endif %}
    source_database text collate "C" not null,
{% for column, type in table.columns.items() %}
    {{ column | name }} {{ type.definition }},
{% endfor %}
    _cells jsonb,
    primary key ({{ table.key | names }}, _valid_from, source_database)
)
