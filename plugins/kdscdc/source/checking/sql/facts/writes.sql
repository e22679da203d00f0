select sum(pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))
from unnest(%(parts)s::oid[]) as parts (oid)
where current_setting('track_counts')::boolean and not pg_is_in_recovery()
