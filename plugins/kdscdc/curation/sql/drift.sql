{#
    The rows of one source database, and perhaps one tenant and some dates, that differ from a recompute. For each:
    how it differs, its key, its scope, and its partition column's stored value.
#}
{% from 'curation/sql/target.sql' import inputs, all_rows, same_identity, differs with context %}
{% set chosen %}
{{ ' and tenant_id = %(tenant)s' if target.has_tenant }}
{{- ' and ' ~ date_column | name ~ ' >= %(first_date)s' if first_date }}
{{- ' and ' ~ date_column | name ~ ' < %(last_date)s::date + 1' if last_date }}
{% endset %}
{% macro either(columns) %}
array[{% for column in columns %}coalesce(f.{{ column | name }}, t.{{ column | name }})::text{{ ', ' if not loop.last }}{% endfor %}]
{%- endmacro %}
with {{ inputs() }}
select
    case when t._present is null then 'missing' when f._present is null then 'extra' else 'different' end,
    {{ either(target.key) }},
    {{ either(target.scope) }},
    {{ either([target.partition.column]) if target.partition else 'null' }}
from (select *, true as _present from ({{ all_rows() }} {{ chosen }}) as q) as f
full join (
    select *, true as _present from curated.{{ target.name | name }}
    where source_database = %(source_database)s {{ 'and deleted_at is null' if target.collection }} {{ chosen }}
) as t on {{ same_identity('f', 't') }}
where {{ differs('f', 't') }}
