with {{ steps }},

images as (
    select 'after' as side, null::text[] as changed_columns, {{ numbered(carried) }}
    from turning
    where source_database = %(source_database)s::text
),

recorded as ({{ record }})

select json_build_array()
