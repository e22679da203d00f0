s._state as _old_state,
s._resolved as _old_resolved,
{{ store }} as _old_store,
{{ business_date }} as _old_business_date,
{% if table.null_choices %}
s._null_in as _old_null_in,
{% endif %}
{% for column in carried %}
s.{{ column | name }} as _old_{{ loop.index0 }}{{ ',' if not loop.last }}
{% endfor %}
