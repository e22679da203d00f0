{# Some rows at the two ends of a link that have different tenants: the key and the tenant of each. #}
with {{ inputs }}_crossing as (
    select
{% for alias, key in keys.items() %}
        array[{{ key }}]::text[] as {{ alias }}_key, {{ alias }}.tenant_id::text as {{ alias }}_tenant{{ ',' if not loop.last }}
{% endfor %}
    from {% for table in tables %}{{ table | name }} as t{{ loop.index0 }}{{ ', ' if not loop.last }}{% endfor %}

{% set other = 't' ~ (tables | length - 1) ~ '.tenant_id' %}
    where {{ conditions | join(' and ') }}
        and coalesce(t0.tenant_id <> {{ other }}, {{ other ~ ' is not null' if from_shared_rows else 'false' }})
    limit %(most)s
)

select * from _crossing order by 1, 3
