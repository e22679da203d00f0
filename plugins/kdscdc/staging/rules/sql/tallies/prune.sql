{# Quarantine outlives landing, so a message there can be replayed at any time. #}
delete from cdc.tallies as t
where t.pipeline = %(pipeline)s and t.staged_at < %(cutoff)s
    and not exists (select from cdc.quarantine as q where q.pipeline = t.pipeline and q.table_name = t.table_name)
