with removed as (
    delete from staging.{{ table.versions_table | name }}
    where ctid = any(%(k0)s::tid[])
    returning {{ carried | names }}
),

images (side, changed_columns, {{ numbered(carried) }}) as (select 'before', null::text[], * from removed)
{{ record }}
