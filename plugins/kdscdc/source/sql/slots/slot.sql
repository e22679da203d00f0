select
    clock_timestamp(),
    case
        when slot_name is null then 'gone'
        when wal_status = 'lost' or to_jsonb(slot) ->> 'invalidation_reason' is not null then 'lost'
        else 'usable'
    end,
    (confirmed_flush_lsn - '0/0')::bigint,
    (case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end - restart_lsn)::bigint,
    nullif(greatest(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1), -1),
    coalesce(temporary, false)
from (select) as one
left join pg_replication_slots as slot on slot_name = %(name)s and database = current_database() and plugin = 'pgoutput'
