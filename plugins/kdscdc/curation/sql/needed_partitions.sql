{# The partitions in which the scope's rows belong. #}
{% from 'db/sql/macros.sql' import given, numbered_columns %}
{% from 'curation/sql/target.sql' import inputs, part with context %}
with {{ inputs() }}
select distinct ({{ part('q.' ~ target.partition.column | name) }})::text
from {{ given('s', layout.scope_types) }} as _scope
cross join lateral (
    select * from (
{{ target.select.text | verbatim }}
    ) as q
    where ({{ target.scope | names('q') }}) = ({{ numbered_columns(target.scope, '_scope') }})
    offset 0
) as q
