insert into cdc.known_drift (target, source_database, tenant, row_count)
values (%(target)s, %(source_database)s, %(tenant)s, %(rows)s)
on conflict (target, source_database, tenant) do update
set row_count = excluded.row_count, found_at = excluded.found_at
