{# The stored row `s` as the _old_* columns that route.sql compares with. #}
{% macro old_columns(table, stored) %}
s._state as _old_state,
s._resolved as _old_resolved,
{% if table.routed %}
s._store as _old_store,
s._business_date as _old_business_date,
{% endif %}
{% for column in stored if column != '_lsn' %}
s.{{ column | name }} as _old_{{ loop.index0 }}{{ ',' if not loop.last }}
{% endfor %}
{%- endmacro %}
