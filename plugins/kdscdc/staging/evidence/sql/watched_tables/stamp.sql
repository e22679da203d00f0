insert into cdc.source_looks (pipeline, source_database, absent_tables)
values (%(pipeline)s, %(source_database)s, %(absent)s)
on conflict (pipeline, source_database) do update
set looked_at = excluded.looked_at, absent_tables = excluded.absent_tables
