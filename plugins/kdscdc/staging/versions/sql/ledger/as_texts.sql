{% set types = key_types + table.columns.values() | list %}
select array[{% for type in types %}v.c{{ loop.index0 }}::text{{ ', ' if not loop.last }}{% endfor %}]
from {{ given('v', types) }} as v
