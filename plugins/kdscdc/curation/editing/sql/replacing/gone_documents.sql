{# The documents that only the old table has. They stay as deleted ones, so that they are taken out of the collection. #}
with _added as (
    insert into {{ shadow }} (source_database, id, source_lsn, deleted_at, _revision)
    select source_database, id::text::{{ id_type }}, source_lsn, coalesce(deleted_at, now()), 0
    from {{ table }}
    where cdc.can_cast(id::text, %(id_type)s)
    on conflict do nothing
)

select json_build_array()
