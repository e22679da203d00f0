{# Drops the applied sets that hold any column but the harmless ones. #}
delete from cdc.changed_key_sets as s
where pipeline = %(pipeline)s and id not in (select set_id from cdc.pending_sets) and exists (
    select from cdc.changed_keys as k, json_object_keys(k.keys) as recorded
    where k.set_id = s.id and recorded <> all(%(harmless)s::text[])
)
