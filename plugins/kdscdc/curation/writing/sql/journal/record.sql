{# One curation. Its lag is the age of the oldest set that is pending, counted as `status` counts it. #}
insert into cdc.curations (
    target, dag_id, run_id, keys_in, inserted, updated, deleted, unchanged, unreported, by_steps, repaired,
    seconds, lag_seconds
)
values (
    %(target)s, %(dag_id)s, %(run_id)s, %(keys_in)s, %(inserted)s, %(updated)s, %(deleted)s, %(unchanged)s,
    %(unreported)s, %(by_steps)s, %(repaired)s,
    extract(epoch from clock_timestamp() - now()),
    (
        select extract(epoch from clock_timestamp() - least(
            s.created_at,
            (select min(landed_at) from cdc.batches where id = any(s.batch_ids) and staged_at >= s.created_at)
        ))
        from cdc.changed_key_sets as s
        where s.id = (select min(set_id) from cdc.pending_sets where target = %(target)s)
    )
)
