create table if not exists staging.{{ table.ledger_table | name }} (
    _at bigint not null,
    _until bigint not null,
    _arrival bigint not null,
    _rank integer not null,
    _turns boolean not null,
    _starts_key boolean not null,
    _state text collate "C" not null,
    source_database text collate "C" not null,
{% for column, type in table.columns.items() %}
    {{ column | name }} {{ type.definition }},
{% endfor %}
    _position bytea,
    _key_change bytea,
    _cells jsonb
)
