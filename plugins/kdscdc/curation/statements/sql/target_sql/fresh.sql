{# The rows that the SELECT gives for `_scope`. LATERAL ... OFFSET 0 makes PostgreSQL work a key at a time, by index. #}
select {{ target.columns | names('q') }}, true as _present
from {{ '_scope\ncross join lateral ' if per_value }}(
{{ rows }}
{% if per_value %}
offset 0
{% endif %}
) as q
