{# Drops a pipeline's bookkeeping from before the cutoff. What a target has yet to apply stays. #}
with sets as (
    delete from cdc.changed_key_sets
    where pipeline = %(pipeline)s and created_at < %(cutoff)s and id not in (select set_id from cdc.pending_sets)
),

curations as (
    delete from cdc.curations as c
    where finished_at < %(cutoff)s and target in (select name from cdc.targets where pipeline = %(pipeline)s)
        -- A quiet target keeps its last success.
        and finished_at < (select max(finished_at) from cdc.curations where target = c.target and error is null)
),

progress as (delete from cdc.refresh_progress where finished_at < %(cutoff)s)

-- These were plain deletes.
delete from cdc.key_changes where new_key is null and seen_at < %(cutoff)s and staging_table = any(%(tables)s)
