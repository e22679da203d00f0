{% set is_ignored = 'r._null_in = any(' ~ (ignored | literal) ~ ')' %}
newly_unresolved as (
    insert into cdc.unresolved as u
        (key, table_name, source_database, pipeline, reason, store, relation, parent_key, arrival)
    select
        array[{{ key }}], {{ table.name | literal }}, %(source_database)s, %(pipeline)s,
        case when r._store is null then 'relation_missing' when r._ambiguous then 'store_ambiguous' else 'store_unmapped' end,
        r._store::text, {{ relation }}, {{ parent_key }}, r._arrival
    from unusual as r
    where r._state = 'live' and not r._resolved{{ ' and (' ~ is_ignored ~ ') is not true' if ignored }}
    on conflict (key, table_name, source_database, pipeline) do update
    set reason = excluded.reason, store = excluded.store, parent_key = excluded.parent_key, arrival = excluded.arrival
    where (u.reason, u.store, u.parent_key, u.arrival)
        is distinct from (excluded.reason, excluded.store, excluded.parent_key, excluded.arrival)
),

no_longer_unresolved as (
    delete from cdc.unresolved
    where ctid = any(array(
        select (
            select u.ctid from cdc.unresolved as u
            where u.key = array[{{ old_key }}] collate "default"
                and u.table_name = {{ table.name | literal }}
                and u.source_database = %(source_database)s and u.pipeline = %(pipeline)s
        )
        from unusual as r
        where r._old_state = 'live' and not r._old_resolved and (r._resolved or r._state <> 'live'{{ ' or ' ~ is_ignored if ignored }})
{% if old_key != key %}
            or not r._old_resolved and array[{{ old_key }}] collate "C" <> array[{{ key }}] collate "C"
{% endif %}
    ))
)
