{# Some values of a link that rows of several tenants have: each twice, with two of those tenants. #}
with {{ inputs }}_crossing as (
    select array[{{ link | names_as_text }}] as key, min(tenant_id::text) as one, max(tenant_id::text) as other
    from {{ table | name }}
    group by {{ link | names }}
    having min(tenant_id::text) <> max(tenant_id::text)
    limit %(most)s
)

select key, one, key, other from _crossing order by 1
