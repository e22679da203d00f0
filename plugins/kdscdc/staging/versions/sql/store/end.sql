with ended as (
    update staging.{{ table.versions_table | name }} as v set _valid_to = k.c1
    from {{ given('k', ['tid', 'timestamptz']) }} as k
    where v.ctid = k.c0 and v.ctid = any(%(k0)s::tid[])
    returning {{ carried | names('v') }}
),

images (side, changed_columns, {{ numbered(carried) }}) as (
    select 'before', null::text[], {{ carried | names }} from staging.{{ table.versions_table | name }}
    where ctid = any(%(k0)s::tid[])
    union all
    select 'after', null::text[], * from ended
)
{{ record }}
