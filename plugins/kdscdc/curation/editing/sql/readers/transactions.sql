{# This database's other open transactions: the process, whether it has a snapshot, and whether it uses the tables. #}
select own.virtualtransaction, own.pid, a.backend_xmin is not null, exists (
    select from pg_locks as l
    where l.pid = own.pid and l.granted and l.relation in (select to_regclass(unnest(%(tables)s::text[])))
)
from pg_locks as own
join pg_stat_activity as a using (pid)
where own.virtualxid = own.virtualtransaction and a.datname = current_database() and a.usesysid is not null
    and own.pid <> pg_backend_pid()
