{# The scope may be a parent's keys. Each one's rows become what the SELECT gives for it now. #}
{% extends 'strategies/_base.sql' %}

{% block stored %}
    table _in_scope
    union all
    -- A row may have come from a parent that is not in scope.
    select t.*
    from (
        select {{ target.key | names }} from _fresh except select {{ target.key | names }} from _in_scope
    ) as arrived
    cross join lateral (
        select t.tableoid, t.ctid, t.* from {{ table }} as t
        where ({{ target.key | names('t') }}) = ({{ target.key | names('arrived') }})
            and t.source_database = %(source_database)s
        offset 0
    ) as t
{% endblock %}
