insert into cdc.known_drift (target, in_copy, source_database, tenant, row_count)
values (%(target)s, %(in_copy)s, %(source_database)s, %(tenant)s, %(rows)s)
on conflict (target, in_copy, source_database, tenant) do update
set row_count = excluded.row_count, found_at = excluded.found_at
