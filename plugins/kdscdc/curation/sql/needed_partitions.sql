{# The partitions in which the scope's rows belong. #}
{% from 'db/sql/macros.sql' import given %}
{% from 'curation/sql/target.sql' import inputs, part, rows_of_scope with context %}
with {{ inputs() }}
select distinct ({{ part('q.' ~ target.partition.column | name) }})::text
from {{ given('s', layout.scope_types) }} as _scope
{{ rows_of_scope() }}
