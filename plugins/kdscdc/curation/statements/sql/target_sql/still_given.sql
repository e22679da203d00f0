{# Whether the scope in which a row is stored still gives its key. Only a scope with no null can use an index. #}
exists (
    select {{ columns | names }} from _elsewhere
    intersect
    select {{ columns | names('q') }}
    from (select distinct {{ scope | names }} from _elsewhere) as e
    cross join lateral (
{% for has_null in (false, true) %}
        select {{ columns | names('q') }} from (
{{ select }}
        ) as q
        where ({{ scope | names('q') }}) {{ 'is not distinct from' if has_null else '=' }} ({{ scope | names('e') }})
            and {{ 'not ' if has_null }}({{ scope | names('e') }}) is not null
        {{ 'offset 0' if has_null else 'union all' }}
{% endfor %}
    ) as q
)
