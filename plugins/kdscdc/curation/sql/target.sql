{# Pieces of SQL about one `target`, stored as `layout` says. #}
{% from 'db/sql/macros.sql' import numbered_columns %}

{#
    The tables that the SELECT reads: the live, routed rows of one source database. Each has only the columns that the
    SELECT is known to read, so that a dependency which the engine missed is an error and not a stale row.
#}
{% macro inputs() %}
{% for source, columns in target.select.reads.items() %}
{% set mapping = columns | reject('in', source.stored) | list %}
{{ source.name | name }} as not materialized (
    select
    {% for column in columns %}
        {{ 't.' ~ column if column in mapping else 's.' ~ source.stored[column][0] | name }} as {{ column | name }}{{ ',' if not loop.last }}
    {% endfor %}
    from staging.{{ source.stored_in | name }} as s
    {% if mapping or (source.is_log and source.table.mapped) %}
    left join cdc.tenants as t on t.store = s._store::text collate "C" and t.pipeline = {{ target.pipeline | literal }}
    {% endif %}
    where s.source_database = %(source_database)s
    {%- if not source.is_log %} and s._state = 'live' and s._resolved
    {%- elif source.table.mapped %} and t.ambiguous is false{% endif %}

){{ ',' if not loop.last }}
{% endfor %}
{%- endmacro %}

{# The SELECT's rows that belong to the target. One with no scope could never be found again. #}
{% macro all_rows() %}
select {{ target.columns | names }} from (
{{ target.select.text | verbatim }}
) as q
where ({{ target.scope | names }}) is not null
{%- endmacro %}

{# Joins each row of `_scope` to the rows `q` that the SELECT gives for it. #}
{% macro rows_of_scope() %}
cross join lateral (
    select * from (
{{ target.select.text | verbatim }}
    ) as q
    where ({{ target.scope | names('q') }}) = ({{ numbered_columns(target.scope, '_scope') }})
    offset 0
) as q
{%- endmacro %}

{# The partition of a value: its tenant, or its month. Null stands for the partition of all odd dates. #}
{% macro part(value) %}
{% if target.partition.by == 'tenant' %}{{ value }}{% else -%}
case when {{ value }} >= '0001-01-01' and {{ value }} < '9999-01-01' then date_trunc('month', {{ value }}::timestamp)::date end
{%- endif %}
{%- endmacro %}

{% macro in_partition(alias, part) %}
{% set column = alias ~ '.' ~ target.partition.column | name %}
{% set type = layout.types[target.partition.column] %}
{% if target.partition.by == 'tenant' %}{{ column }} = {{ part }}{% else -%}
{{ column }} >= {{ part }}::{{ type }} and {{ column }} < ({{ part }} + interval '1 month')::{{ type }}
{%- endif %}
{%- endmacro %}

{# The same for the whole scope, in constants, so that the planner never opens other partitions. #}
{% macro in_partitions(alias) %}
{% set column = alias ~ '.' ~ target.partition.column | name %}
{% if target.partition.by == 'tenant' %}{{ column }} = any(%(parts)s::{{ layout.part_type }}[]){% else -%}
({% for n in range(partitions) %}{{ ' or ' if n }}{{ column }} >= %(from{{ n }})s and {{ column }} < %(until{{ n }})s{% endfor %})
{%- endif %}
{%- endmacro %}

{% macro same_identity(a, b) %}
{% for column in target.identity %}
{{ ' and ' if not loop.first }}
{%- if column in target.key or column == 'tenant_id' %}{{ a }}.{{ column | name }} = {{ b }}.{{ column | name }}
{%- else %}coalesce({{ a }}.{{ column | name }}, 'infinity') = coalesce({{ b }}.{{ column | name }}, 'infinity'){% endif %}
{% endfor %}
{%- endmacro %}

{% macro differs(a, b) %}
({{ target.columns | names(a) }}) is distinct from ({{ target.columns | names(b) }})
{%- endmacro %}
