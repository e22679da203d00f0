select
    slot_name as name, active, temporary, wal_status = 'lost' as is_lost, wal_status = 'unreserved' as is_at_risk,
    to_jsonb(slot) ->> 'failover' = 'true' as fails_over,
    coalesce(
        case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end - confirmed_flush_lsn, 0
    )::bigint as behind
from pg_replication_slots as slot
where slot_type = 'logical' and database = current_database()
