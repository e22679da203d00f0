{% set table = 'curated.' ~ target.name | name %}
create table {{ table }} (
    source_database text collate "C" not null
{% for column, type in layout.types.items() %}
    , {{ column | name }} {{ type }}{{ ' not null' if column in target.key or (column == 'tenant_id' and not target.collection) }}
{% endfor %}
{% if target.collection %}
    , source_lsn bigint not null
    , deleted_at timestamptz
    , _revision bigint not null
{% endif %}
{% if not target.partition %}
    , primary key ({{ target.key | names }}, source_database)
) with (fillfactor = 90);
{% else %}
    {% set column = target.partition.column | name %}
    , unique nulls not distinct ({{ target.identity | names }}, source_database)
) partition by {{ 'list' if target.partition.by == 'tenant' else 'range' }} ({{ column }});

{% if target.partition.by == 'month' %}
{# The check turns a month that has no partition yet into an error, on which curation makes one. #}
create table curated.{{ (target.name ~ '_other') | name }} partition of {{ table }} (
    constraint only_odd_dates check ({{ column }} is null or {{ column }} < '0001-01-01' or {{ column }} >= '9999-01-01')
) default;
{% endif %}
{% endif %}
