create table cdc.{{ table.relation.name | name }} with (fillfactor = 90) as
select
    source_database,
{% for column, staged in sources.items() %}
    {{ staged | name }} as {{ column | name }},
{% endfor %}
    '{}'::jsonb as last_source_coordinates,
    {{ token }} as last_ordering_token,
    _staged_at as updated_at
from staging.{{ table.staging | name }}
where ({{ table.route_columns | names }}) is not null{{ ' or _null_in is not null' if table.null_choices }};

alter table cdc.{{ table.relation.name | name }} add primary key ({{ table.relation.key | names }}, source_database);
