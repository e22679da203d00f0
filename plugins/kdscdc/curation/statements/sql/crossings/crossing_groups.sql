{# Some values of a link that rows of several tenants have: each twice, with two of those tenants. #}
with {{ inputs }}_searched as (
{% if by_key %}
    with _changed as (select {{ link | names }} from {{ table | name }} as t0 where {{ by_key | join(' and ') }})
    select * from {{ table | name }} where ({{ link | names }}) in (select * from _changed)
    union all
    -- Nulls form a group too, but are in no list.
    select * from {{ table | name }}
    where not ({{ link | names }}) is not null and exists (select from _changed where not _changed is not null)
{% else %}
    select * from {{ table | name }}
{% endif %}
),

_crossing as (
    select array[{{ link | names_as_text }}] as key, min(tenant_id::text) as one, max(tenant_id::text) as other
    from _searched
    group by {{ link | names }}
    having min(tenant_id::text) <> max(tenant_id::text)
    limit %(most)s
)

select key, one, key, other from _crossing order by 1
