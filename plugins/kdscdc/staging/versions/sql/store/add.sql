with added as (
    insert into staging.{{ table.versions_table | name }} (source_database, {{ written | names }})
    select %(source_database)s, k.* from {{ given('k', written.values()) }} as k
    returning {{ carried | names }}
),

images (side, changed_columns, {{ numbered(carried) }}) as (select 'after', null::text[], * from added)
{{ record }}
