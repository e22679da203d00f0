select
    array(
        select array[set_id, (select key_count from cdc.changed_key_sets where id = set_id)]
        from cdc.pending_sets where target = %(target)s
    ),
    array(select id from cdc.deferred_scopes where target = %(target)s order by id),
    array(select distinct source_database from cdc.set_aside where target = %(target)s),
    {{ steps | indent }},
    cdc.rows_read(%(measured)s),
    (select fingerprint from cdc.targets where name = %(target)s)
